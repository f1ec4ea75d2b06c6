//! Decides who is calling, for which project, and whether they may, before any handler runs. A new route needs `Read` or
//! `Write` by its method unless it is named here.

use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use spanledger_collector::PROJECT_HEADER;
use spanledger_model::Project;
use spanledger_store::AuditAction;

use super::caller::{forbidden, unauthenticated};
use super::{Access, Caller, Permission, Role};
use crate::{ApiError, ApiResult, ProjectScope};

/// Middleware for the API and the pages. The collector checks keys itself, to refuse in OTLP's terms.
pub async fn require_credentials(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let Some(permission) = permission_for(request.method(), request.uri().path()) else {
        return Ok(next.run(request).await);
    };
    let (mut parts, body) = request.into_parts();
    let (caller, project) = access.identify(&parts).await?;
    // Pages name other projects, so they are for people.
    let is_for_programs = matches!(parts.uri.path().split('/').nth(1), Some("api" | "mcp" | "metrics"));
    if caller.project().is_some() && !is_for_programs {
        return Err(unauthenticated());
    }
    let mut response = match access.check(&caller, permission, &parts) {
        Ok(()) => {
            let (route, runs_sql) = (route_of(&parts), runs_sql(&parts));
            parts.extensions.insert(caller.clone());
            parts.extensions.insert(ProjectScope(project.clone()));
            let response = next.run(Request::from_parts(parts, body)).await;
            if let Some(action) = audited_action(&response, runs_sql) {
                access.0.audit.record(&caller.name(), action, Some(&project), &route).await;
            }
            response
        }
        Err(refusal) => refusal.into_response(),
    };
    // For the page of an error.
    response.extensions_mut().insert(caller);
    Ok(response)
}

impl Access {
    pub(crate) async fn identify(&self, parts: &Parts) -> ApiResult<(Caller, Project)> {
        let caller = self.caller(&parts.headers).await.ok_or_else(unauthenticated)?;
        let project = caller.project().cloned().map_or_else(|| named_project(parts), Ok)?;
        Ok((caller.within(&project), project))
    }

    fn check(&self, caller: &Caller, permission: Permission, parts: &Parts) -> ApiResult<()> {
        if !caller.may(permission) {
            return Err(refusal(caller, permission));
        }
        if permission != Permission::ReadCosts {
            return Ok(());
        }
        for (name, value) in parameters(parts) {
            match name.as_str() {
                "q" => value.parse().map_or(Ok(()), |filter| self.check_filter(caller, &filter))?,
                "group_by" | "by" | "then" | "last" => self.check_groupings(caller, &value)?,
                _ => {}
            }
        }
        Ok(())
    }
}

fn parameters(parts: &Parts) -> Vec<(String, String)> {
    Query::try_from_uri(&parts.uri).map(|Query(pairs)| pairs).unwrap_or_default()
}

fn named_project(parts: &Parts) -> ApiResult<Project> {
    let read = |place: &str, name: &str| {
        name.parse().map_err(|error| ApiError::bad_request(format!("Bad `{place}`: {error}.")))
    };
    // As at ingest, so that a Langfuse client's spans and all else go to the same project.
    let header = parts.headers.get(PROJECT_HEADER).filter(|name| !name.is_empty());
    if let Some(name) = header.filter(|_| parts.uri.path().starts_with("/api/public/")) {
        return read(PROJECT_HEADER, &String::from_utf8_lossy(name.as_bytes()));
    }
    match &Vec::from_iter(parameters(parts).into_iter().filter(|(name, _)| name == "project"))[..] {
        [_, _, ..] => Err(ApiError::bad_request("The address has `project` twice. Take one out.")),
        [(_, name)] if !name.is_empty() => read("project", name),
        _ => Ok(Project::default()),
    }
}

/// `None` for what is public.
fn permission_for(method: &Method, path: &str) -> Option<Permission> {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let (reads, deletes) = (method.is_safe(), method == Method::DELETE);
    Some(match segments[..] {
        ["healthz" | "readyz" | "sign-out"] | ["sign-in", ..] | ["assets", _, _] => return None,
        ["api", "v1", "status" | "projects" | "openapi.json"] | ["settings", "password"] => Permission::Known,
        // These choose by themselves what the caller may see.
        ["" | "projects" | "settings"] | ["trace" | "project", _, ..] if reads => Permission::Known,
        ["api", "v1", "accounts", ..] | ["settings", "accounts", ..] => Permission::Manage,
        ["api", "v1", "keys" | "audit-log", ..] | ["settings", "keys" | "audit-log", ..] => {
            Permission::Administer
        }
        ["api", "v1", "erasures", ..] | ["settings", "erase", ..] => Permission::Erase,
        ["api", "v1", "users" | "sessions" | "traces", _] if deletes => Permission::Erase,
        // Prices apply to all projects.
        ["api", "v1", "prices", ..] | ["finance", "prices"] if !reads => Permission::Manage,
        ["api", "v1", "invoices" | "budgets", ..] | ["finance", "invoices" | "budgets" | "budget"] => {
            if reads { Permission::ReadCosts } else { Permission::EditCosts }
        }
        ["api", "v1", "usage" | "reconciliation" | "prices"] | ["api", "v1", "what-if", ..] => {
            Permission::ReadCosts
        }
        ["finance"] | ["finance", "what-if" | "prices"] => Permission::ReadCosts,
        ["mcp"] | ["api", "v1", "sql"] => Permission::Read,
        ["api", "v1", "prompt-registry", _, "fetch"] if reads => Permission::FetchPrompts,
        // The address of a medium's content is signed, since Langfuse's clients send no key there.
        ["api", "public", "health"] | ["api", "public", "media", _, "content"] => return None,
        ["api", "public", "projects"] if reads => Permission::Known,
        ["api", "public", "v2", "prompts", _, ..] if reads => Permission::FetchPrompts,
        ["api", "public", "ingestion" | "scores" | "media"] | ["api", "public", "media", _] if !reads => {
            Permission::Ingest
        }
        ["api", "public", "traces", ..] if deletes => Permission::Erase,
        _ if reads => Permission::Read,
        _ => Permission::Write,
    })
}

fn refusal(caller: &Caller, permission: Permission) -> ApiError {
    let needed = match (caller, permission) {
        (_, Permission::Known | Permission::Ingest) => "an `ingest`, `app` or `write` key",
        (_, Permission::Administer) => "an admin's account",
        (_, Permission::Manage) => "the account of an admin of all projects",
        (Caller::Account { role: Role::None, .. }, _) => {
            return forbidden(
                "You have no role in this project. Choose one of yours, or ask an admin for a role.",
            );
        }
        (Caller::Account { role: Role::Finance, .. }, Permission::Read | Permission::FetchPrompts) => {
            return forbidden("Your role in this project is `finance`, which sees costs and no content.");
        }
        (_, Permission::FetchPrompts) => "an `app`, `read` or `write` key, or an account",
        (_, Permission::Read | Permission::ReadCosts) => "a `read` or `write` key, or an account",
        (_, Permission::Write | Permission::EditCosts) => "a `write` key, or a member's or admin's account",
        (_, Permission::Erase) => "a `write` key or an admin's account",
    };
    forbidden(format!("This needs {needed}."))
}

fn runs_sql(parts: &Parts) -> bool {
    let has_query = || parameters(parts).iter().any(|(name, value)| name == "query" && !value.is_empty());
    parts.uri.path() == "/api/v1/sql" || (parts.uri.path() == "/finance/sql" && has_query())
}

/// Every answer that is a named file counts as an export, so no new download can be left out.
fn audited_action(response: &Response, runs_sql: bool) -> Option<AuditAction> {
    let disposition = response.headers().get(header::CONTENT_DISPOSITION);
    let is_file = disposition.is_some_and(|value| value.as_bytes().starts_with(b"attachment;"));
    let action = if is_file { Some(AuditAction::Exported) } else { runs_sql.then_some(AuditAction::SqlRun) };
    action.filter(|_| response.status().is_success())
}

/// The path without the ids of users, sessions and traces, which an erasure would have to find.
fn route_of(parts: &Parts) -> String {
    let pattern = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let pairs = pattern.split('/').zip(parts.uri.path().split('/'));
    Vec::from_iter(pairs.map(|(name, value)| if name.ends_with("_id}") { name } else { value })).join("/")
}
