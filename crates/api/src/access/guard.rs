//! Decides who is calling and whether they may, before any handler runs. A new route needs `Read` or `Write` by its
//! method unless it is named here.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use spanledger_model::Project;

use super::{Access, KeyScope, Role};
use crate::{ApiError, ApiResult};

#[derive(Clone, Debug)]
pub enum Caller {
    /// The server is open.
    Anyone,
    Key {
        name: String,
        project: Project,
        scope: KeyScope,
    },
    Account {
        name: String,
        role: Role,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Any good credentials.
    Known,
    Ingest,
    FetchPrompts,
    Read,
    Write,
    Erase,
    Manage,
}

impl Caller {
    pub fn may(&self, permission: Permission) -> bool {
        use Permission::{Erase, FetchPrompts, Ingest, Known, Manage, Read, Write};
        match (self, permission) {
            (Self::Anyone, _) | (_, Known) => true,
            (Self::Key { scope, .. }, Ingest) => *scope != KeyScope::Read,
            (Self::Key { scope, .. }, FetchPrompts) => *scope != KeyScope::Ingest,
            (Self::Key { scope, .. }, Read) => matches!(scope, KeyScope::Read | KeyScope::Write),
            (Self::Key { scope, .. }, Write | Erase) => *scope == KeyScope::Write,
            (Self::Key { .. }, Manage) | (Self::Account { .. }, Ingest) => false,
            (Self::Account { .. }, FetchPrompts | Read) => true,
            (Self::Account { role, .. }, Write) => *role >= Role::Member,
            (Self::Account { role, .. }, Erase | Manage) => *role == Role::Admin,
        }
    }

    /// The only project that it may see.
    pub fn project(&self) -> Option<&Project> {
        match self {
            Self::Key { project, .. } => Some(project),
            Self::Anyone | Self::Account { .. } => None,
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(unauthenticated)
    }
}

impl Access {
    pub async fn caller_with_key(&self, authorization: Option<&str>) -> Option<Caller> {
        if self.is_open().await {
            return Some(Caller::Anyone);
        }
        let key = self.find_key(authorization?).await?;
        Some(Caller::Key { name: key.name, project: key.project, scope: key.scope })
    }

    pub(crate) async fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        match self.caller_with_key(authorization).await {
            Some(caller) => Some(caller),
            None => self.signed_in(headers).await.map(|(name, role)| Caller::Account { name, role }),
        }
    }
}

/// Middleware for the API and the pages. The collector checks keys itself, to refuse in OTLP's terms.
pub async fn require_credentials(
    State(access): State<Access>,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let Some(permission) = permission_for(request.method(), request.uri().path()) else {
        return Ok(next.run(request).await);
    };
    let caller = access.caller(request.headers()).await.ok_or_else(unauthenticated)?;
    // Pages name other projects, so they are for people.
    let is_for_programs = matches!(request.uri().path().split('/').nth(1), Some("api" | "mcp" | "metrics"));
    if caller.project().is_some() && !is_for_programs {
        return Err(unauthenticated());
    }
    if !caller.may(permission) {
        return Err(forbidden(permission));
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// `None` for what is public.
fn permission_for(method: &Method, path: &str) -> Option<Permission> {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    Some(match segments[..] {
        ["healthz" | "readyz" | "sign-in" | "sign-out"] | ["assets", _, _] => return None,
        ["api", "v1", "status"] | ["settings", "password"] => Permission::Known,
        ["api", "v1", "keys" | "accounts", ..] | ["settings", "keys" | "accounts", ..] => Permission::Manage,
        ["settings", "erase"] => Permission::Erase,
        ["api", "v1", "users" | "sessions" | "traces", _] if method == Method::DELETE => Permission::Erase,
        // Prices apply to all projects.
        ["api", "v1", "prices", ..] | ["finance", "prices"] if !method.is_safe() => Permission::Manage,
        ["mcp"] | ["api", "v1", "what-if" | "sql"] => Permission::Read,
        ["api", "v1", "prompt-registry", _, "fetch"] if method.is_safe() => Permission::FetchPrompts,
        // The address of a medium's content is signed, since Langfuse's clients send no key there.
        ["api", "public", "health"] | ["api", "public", "media", _, "content"] => return None,
        ["api", "public", "projects"] if method.is_safe() => Permission::Known,
        ["api", "public", "v2", "prompts", _, ..] if method.is_safe() => Permission::FetchPrompts,
        ["api", "public", "ingestion" | "scores" | "media"] | ["api", "public", "media", _]
            if !method.is_safe() =>
        {
            Permission::Ingest
        }
        ["api", "public", "traces", ..] if method == Method::DELETE => Permission::Erase,
        _ if method.is_safe() => Permission::Read,
        _ => Permission::Write,
    })
}

fn unauthenticated() -> ApiError {
    let message =
        "This needs credentials. Sign in, or send a key that is not revoked as `Authorization: Bearer KEY`.";
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthenticated", message)
}

fn forbidden(permission: Permission) -> ApiError {
    let needed = match permission {
        Permission::Known | Permission::Ingest => "an `ingest`, `app` or `write` key",
        Permission::FetchPrompts => "an `app`, `read` or `write` key, or an account",
        Permission::Read => "a `read` or `write` key, or an account",
        Permission::Write => "a `write` key, or a member's or admin's account",
        Permission::Erase => "a `write` key or an admin's account",
        Permission::Manage => "an admin's account",
    };
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", format!("This needs {needed}."))
}
