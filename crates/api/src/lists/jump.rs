use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, SpanId, TraceId};
use spanledger_store::Destination;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiError, ApiResult, AppState, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(lookup))
}

/// What an id names.
#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Jump {
    Trace { trace_id: TraceId },
    Session { session_id: String },
    Response { session_id: String, trace_id: TraceId, call_id: SpanId },
    User { user_id: String },
}

pub async fn jump(state: &AppState, project: &Project, id: &str) -> ApiResult<Option<Jump>> {
    Ok(state.store.destination(project, id.trim()).await?.map(|destination| match destination {
        Destination::Trace(trace_id) => Jump::Trace { trace_id },
        Destination::Session(session_id) => Jump::Session { session_id },
        Destination::Call { session_key, trace_id, call_id } => {
            Jump::Response { session_id: session_key, trace_id, call_id }
        }
        Destination::User(user_id) => Jump::User { user_id },
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Sought {
    /// The id of a trace, a session, a provider's response or a user.
    id: String,
}

/// Finds what an id names.
#[utoipa::path(get, path = "/api/v1/lookup", params(Sought), responses((status = OK, body = Jump)))]
async fn lookup(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(Sought { id }): QueryParams<Sought>,
) -> ApiResult<Json<Jump>> {
    let missing = || {
        format!(
            "No trace, session, response or user in project `{project}` has this id. Check it and `project`."
        )
    };
    jump(&state, &project, &id).await?.map(Json).ok_or_else(|| ApiError::not_found(missing()))
}
