use axum::Json;
use axum::extract::State;
use serde::Serialize;
use spanledger_model::{Totals, TraceId};
use spanledger_store::Prompts;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiError, ApiResult, AppState, PathParams, ProjectScope, wire};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(session))
}

#[derive(Serialize, ToSchema)]
struct SessionDetail {
    session_id: String,
    user_id: Option<String>,
    trace_ids: Vec<TraceId>,
    totals: wire::Totals,
    calls: Vec<wire::Call>,
    events: Vec<wire::Event>,
    findings: Vec<wire::Finding>,
}

/// A session with its calls in order of start. A trace with no session id is a session under its trace id.
#[utoipa::path(get, path = "/api/v1/sessions/{session_id}", responses((status = OK, body = SessionDetail)))]
async fn session(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(session_id): PathParams<String>,
) -> ApiResult<Json<SessionDetail>> {
    let ledgers = state.store.session(&project, &session_id, Prompts::Skip).await?;
    if ledgers.is_empty() {
        return Err(ApiError::not_found(format!(
            "Project `{project}` has no session `{session_id}`. Check the id and `project`."
        )));
    }
    let mut calls: Vec<_> = ledgers.iter().flat_map(|ledger| &ledger.calls).collect();
    calls.sort_by_key(|call| call.reference());
    let findings = crate::findings::session_findings(&state, &project, &ledgers).await?;
    Ok(Json(SessionDetail {
        session_id,
        user_id: ledgers.iter().find_map(|ledger| ledger.trace.context.user_id.clone()),
        trace_ids: ledgers.iter().map(|ledger| ledger.trace.trace_id).collect(),
        totals: ledgers.iter().map(|ledger| ledger.trace.totals).sum::<Totals>().into(),
        calls: calls.into_iter().map(Into::into).collect(),
        events: ledgers.iter().flat_map(|ledger| &ledger.events).map(Into::into).collect(),
        findings: findings.iter().map(Into::into).collect(),
    }))
}
