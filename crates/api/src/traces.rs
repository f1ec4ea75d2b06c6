use axum::Json;
use axum::extract::State;
use serde::Serialize;
use spanledger_model::{Origin, TraceId};
use spanledger_store::Prompts;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiError, ApiResult, AppState, PathParams, ProjectScope, wire};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(trace))
}

#[derive(Serialize, ToSchema)]
struct TraceDetail {
    trace_id: TraceId,
    session_id: Option<String>,
    user_id: Option<String>,
    totals: wire::Totals,
    spans: Vec<wire::Span>,
    calls: Vec<wire::Call>,
    events: Vec<wire::Event>,
}

/// A trace with its spans and calls.
#[utoipa::path(get, path = "/api/v1/traces/{trace_id}", responses((status = OK, body = TraceDetail)))]
async fn trace(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(trace_id): PathParams<TraceId>,
) -> ApiResult<Json<TraceDetail>> {
    let trace_ids = [trace_id];
    let (ledger, spans) = tokio::try_join!(
        state.store.trace(&project, trace_id, Prompts::Skip),
        state.store.thin_spans(&project, &trace_ids)
    )?;
    let ledger = ledger.ok_or_else(|| {
        ApiError::not_found(format!(
            "Project `{project}` has no trace {trace_id}. Check the id and `project`."
        ))
    })?;
    Ok(Json(TraceDetail {
        trace_id,
        session_id: ledger.trace.context.session_id,
        user_id: ledger.trace.context.user_id,
        totals: ledger.trace.totals.into(),
        spans: spans.iter().filter(|span| span.origin != Origin::LogDetail).map(Into::into).collect(),
        calls: ledger.calls.iter().map(Into::into).collect(),
        events: ledger.events.iter().map(Into::into).collect(),
    }))
}
