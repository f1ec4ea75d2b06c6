use serde::Serialize;
use spanledger_model::{Project, Timestamp, TraceId};
use utoipa::ToSchema;

use crate::replay::{SegmentTotal, Session, segment_totals};
use crate::{Reader, Result, wire};

#[derive(Serialize, ToSchema)]
pub struct SessionDetail {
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

pub async fn session_detail(reader: &Reader, project: &Project, session_id: String) -> Result<SessionDetail> {
    let session = Session::load(reader, project, &session_id).await?;
    Ok(SessionDetail {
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
    })
}
