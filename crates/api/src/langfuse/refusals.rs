//! Langfuse's clients log a refusal at most, and go on. So each is also kept as a notice.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use spanledger_model::{Project, Timestamp};
use spanledger_query::notices::RefusedRequest;

use super::media::MAX_MEDIUM_BYTES;
use super::{MAX_BODY_BYTES, PREFIX};
use crate::{ApiError, AppState};

const NOT_SERVED: &str = "not_served";
const NOTE_INTERVAL: Duration = Duration::from_secs(60);
const MAX_ROUTES: usize = 100;
const MAX_ROUTE_CHARACTERS: usize = 80;
const MAX_REASON_CHARACTERS: usize = 500;

/// When each route was last noted.
#[derive(Default)]
pub(super) struct Recent(Mutex<HashMap<Project, HashMap<String, Instant>>>);

/// In an answer that is a success, why a part of the request was refused.
#[derive(Clone)]
pub(super) struct PartlyRefused(pub String);

impl Recent {
    fn is_due(&self, project: &Project, route: &str) -> bool {
        let mut projects = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let routes = projects.entry(project.clone()).or_default();
        let is_due =
            routes.get(route).map_or(routes.len() < MAX_ROUTES, |noted| noted.elapsed() >= NOTE_INTERVAL);
        if is_due {
            routes.insert(route.to_owned(), Instant::now());
        }
        is_due
    }
}

/// Without ids and names, so that there is one notice for each route.
fn route_of(method: &Method, uri: &Uri) -> String {
    let mut segments = uri.path().trim_start_matches(PREFIX).split('/');
    let first = segments.next().unwrap_or_default();
    let second = segments.next().filter(|_| matches!(first, "v2" | "v3" | "unstable" | "integrations"));
    let route =
        format!("{method} {PREFIX}{first}{}", second.map(|name| format!("/{name}")).unwrap_or_default());
    route.chars().take(MAX_ROUTE_CHARACTERS).collect()
}

/// It is a 404, because clients send a request again after a 501.
pub(super) async fn not_served(method: Method, uri: Uri) -> ApiError {
    let message = format!(
        "Spanledger does not serve `{method} {}` of the Langfuse API. `docs/langfuse.md` lists what it serves, \
         and `/api/v1/openapi.json` its own routes.",
        uri.path()
    );
    ApiError::new(StatusCode::NOT_FOUND, NOT_SERVED, message)
}

/// Middleware outside the check of credentials, so that a key with too small a scope is noted too.
pub(crate) async fn report_refusals(State(state): State<AppState>, request: Request, next: Next) -> Response {
    if !request.uri().path().starts_with(PREFIX) {
        return next.run(request).await;
    }
    let (parts, body) = request.into_parts();
    let asked = parts.clone();
    let mut response = next.run(Request::from_parts(parts, body)).await;
    let mut reason = response.extensions().get().map(|PartlyRefused(reason)| reason.clone());
    if let Some(mut error) = response.extensions().get::<ApiError>().cloned() {
        explain(&mut error);
        // Asking for what is not there is an app's everyday business. For a prompt, it then runs on its fallback.
        let is_usual = error.status == StatusCode::NOT_FOUND
            && error.code != NOT_SERVED
            && asked.method.is_safe()
            && !asked.uri.path().starts_with("/api/public/v2/prompts/");
        reason = Some(error.message.clone()).filter(|_| error.status.is_client_error() && !is_usual);
        *response.body_mut() =
            Json(json!({"message": error.message, "error": error})).into_response().into_body();
    }
    if let Some(reason) = reason
        && let Ok((caller, project)) = state.access.identify(&asked).await
        && (caller.project().is_some() || caller.may(crate::access::Permission::Read))
    {
        note(&state, &project, route_of(&asked.method, &asked.uri), &reason).await;
    }
    response
}

fn explain(error: &mut ApiError) {
    match error.status {
        StatusCode::UNAUTHORIZED => {
            error.message =
                "Use a Spanledger key that is not revoked as the secret key. The public key may be any text."
                    .into();
        }
        StatusCode::PAYLOAD_TOO_LARGE => {
            let (body, medium) = (MAX_BODY_BYTES >> 20, MAX_MEDIUM_BYTES >> 20);
            error.message = format!(
                "This is too large. A request may have up to {body} MiB, and a medium up to {medium} MiB."
            );
        }
        _ => {}
    }
}

async fn note(state: &AppState, project: &Project, route: String, reason: &str) {
    if !state.langfuse.refusals.is_due(project, &route) {
        return;
    }
    let reason = reason.chars().take(MAX_REASON_CHARACTERS).collect();
    let request = RefusedRequest { route, reason, last_seen: Timestamp::now() };
    let write =
        state.store.documents.put(RefusedRequest::COLLECTION, Some(project), &request.route, &request);
    if !matches!(tokio::time::timeout(Duration::from_secs(1), write).await, Ok(Ok(()))) {
        tracing::warn!(route = request.route, "a refused request could not be kept as a notice");
    }
}
