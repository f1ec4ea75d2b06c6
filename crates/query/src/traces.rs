use serde::Serialize;
use spanledger_model::{Origin, Project, TraceId};
use spanledger_store::Prompts;
use utoipa::ToSchema;

use crate::{QueryError, Reader, Result, wire};

#[derive(Serialize, ToSchema)]
pub struct TraceDetail {
    trace_id: TraceId,
    session_id: Option<String>,
    user_id: Option<String>,
    name: String,
    tags: Vec<String>,
    /// What could not be read, apart from the notices on its calls.
    notices: Vec<wire::UnreadCalls>,
    totals: wire::Totals,
    spans: Vec<wire::Span>,
    calls: Vec<wire::Call>,
    events: Vec<wire::Event>,
}

pub async fn trace_detail(reader: &Reader, project: &Project, trace_id: TraceId) -> Result<TraceDetail> {
    let trace_ids = [trace_id];
    let (ledger, spans) = tokio::try_join!(
        reader.store.ledgers.trace(project, trace_id, Prompts::Skip),
        reader.store.spans.thin(project, &trace_ids)
    )?;
    let ledger = ledger.ok_or_else(|| {
        QueryError::not_found(format!(
            "Project `{project}` has no trace {trace_id}. Check the id and `project`."
        ))
    })?;
    Ok(TraceDetail {
        trace_id,
        notices: wire::UnreadCalls::of(&ledger.trace).collect(),
        name: ledger.trace.name,
        tags: ledger.trace.labels.tags.into_iter().collect(),
        session_id: ledger.trace.context.session_id,
        user_id: ledger.trace.context.user_id,
        totals: ledger.trace.totals.into(),
        spans: spans.iter().filter(|span| span.origin != Origin::LogDetail).map(Into::into).collect(),
        calls: ledger.calls.iter().map(Into::into).collect(),
        events: ledger.events.iter().map(Into::into).collect(),
    })
}
