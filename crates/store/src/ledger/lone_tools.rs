//! Finds the other description of a tool call, where an agent makes each round of tools a trace of its own. No model
//! call links such a trace with the transcript that holds the same tools.

use std::time::Duration;

use foldhash::HashSet;
use serde::Deserialize;
use spanledger_model::{Event, Project, Timestamp, TraceLedger};

use crate::area::Area;
use crate::codec::blob;
use crate::sql::Sql;
use crate::{Neighbours, RelatedTrace, Result, TimeRange, TraceKey};

const SLACK: Duration = Duration::from_secs(60);

#[derive(clickhouse::Row, Deserialize)]
struct ToolRow {
    project: String,
    trace_id: [u8; 16],
    start: i64,
    session_key: String,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
}

impl Neighbours {
    /// The traces that have a tool call with the same id and session as one of these.
    pub async fn same_tool_traces(
        &self,
        projects: &[(&Project, &[TraceLedger])],
    ) -> Result<Vec<RelatedTrace>> {
        let (mut times, mut tools) = (Vec::new(), HashSet::default());
        for (project, ledgers) in projects {
            for ledger in
                ledgers.iter().filter(|ledger| ledger.calls.iter().all(|call| call.facts.from_transcript))
            {
                let Some(session) = ledger.trace.context.session_id.as_deref() else { continue };
                for event in &ledger.events {
                    let Some(call_id) = event.tool_call_id.as_deref() else { continue };
                    tools.insert((project.as_str(), session, call_id));
                    times.push((
                        *project,
                        TimeRange { first: event.start, last: event.end }.widened(SLACK, SLACK),
                    ));
                }
            }
        }
        let Some(area) = Area::of(times) else { return Ok(Vec::new()) };
        let sessions: HashSet<&str> = tools.iter().map(|(_, session, _)| *session).collect();
        let sql = Sql::new("SELECT project, trace_id, start, session_key, detail FROM events WHERE")
            .append(area.condition())
            .then("AND kind = 'tool_call' AND session_key IN ?")
            .bind_all(sessions);
        let mut related = Vec::new();
        for row in self.database.fetch_all::<ToolRow>(sql).await? {
            let call_id = blob::unpack::<Event>(&row.detail)?.tool_call_id.unwrap_or_default();
            if tools.contains(&(&row.project, &row.session_key, &call_id)) {
                let key = TraceKey::read(&row.project, row.trace_id)?;
                related.push(RelatedTrace { key, starts: TimeRange::at(Timestamp(row.start)) });
            }
        }
        Ok(related)
    }
}
