use serde::Serialize;
use spanledger_model::{Project, SpanId, TraceId};
use spanledger_store::Destination;
use utoipa::ToSchema;

use crate::{Reader, Result};

/// What an id names.
#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Jump {
    Trace { trace_id: TraceId },
    Session { session_id: String },
    Response { session_id: String, trace_id: TraceId, call_id: SpanId },
    User { user_id: String },
}

pub async fn jump(reader: &Reader, project: &Project, id: &str) -> Result<Option<Jump>> {
    let (lists, id) = (&reader.store.lists, id.trim());
    let mut destination = lists.destination(project, id).await?;
    // A Langfuse client may give a trace any id.
    let as_trace_id = TraceId::from_any(id).to_string();
    if destination.is_none() && as_trace_id != id {
        destination = lists.destination(project, &as_trace_id).await?;
    }
    Ok(destination.map(|destination| match destination {
        Destination::Trace(trace_id) => Jump::Trace { trace_id },
        Destination::Session(session_id) => Jump::Session { session_id },
        Destination::Call { session_key, trace_id, call_id } => {
            Jump::Response { session_id: session_key, trace_id, call_id }
        }
        Destination::User(user_id) => Jump::User { user_id },
    }))
}
