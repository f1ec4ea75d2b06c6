use axum::Json;
use axum::extract::State;
use serde::Serialize;
use spanledger_model::{Timestamp, TraceId};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::replay::{SegmentTotal, Session, segment_totals};
use crate::{ApiResult, AppState, PathParams, ProjectScope, wire};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(session))
}

#[derive(Serialize, ToSchema)]
struct SessionDetail {
    session_id: String,
    user_id: Option<String>,
    trace_ids: Vec<TraceId>,
    start_time: Timestamp,
    duration_ms: f64,
    /// More spans are expected.
    is_running: bool,
    totals: wire::Totals,
    /// The input of all its calls, by kind.
    segments: Vec<SegmentTotal>,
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
    let session = Session::load(&state, &project, &session_id).await?;
    Ok(Json(SessionDetail {
        session_id,
        user_id: session.user_id().map(str::to_owned),
        trace_ids: session.traces.iter().map(|trace| trace.trace_id).collect(),
        start_time: session.start(),
        duration_ms: wire::milliseconds(session.end().since(session.start())),
        is_running: session.is_running(),
        totals: session.totals.into(),
        segments: segment_totals(&session.calls),
        calls: session.calls.iter().map(Into::into).collect(),
        events: session.events.iter().map(Into::into).collect(),
        findings: session.findings.iter().map(Into::into).collect(),
    }))
}
