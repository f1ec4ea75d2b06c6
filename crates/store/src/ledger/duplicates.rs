//! Finds the settled calls that may describe the same request as the ones being settled.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use spanledger_model::{Call, Project, Timestamp};

use crate::area::Area;
use crate::bounds::stable_key;
use crate::sql::Sql;
use crate::{Neighbours, RelatedTrace, Result, TimeRange, TraceKey};

/// How far apart in time two descriptions of one request may lie.
const DUPLICATE_SLACK: Duration = Duration::from_secs(1);
const MAX_CALL_DURATION: Duration = Duration::from_secs(2 * 3600);

/// What two descriptions of one request would have in common. Zero is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct DuplicateKeys {
    pub response: u64,
    pub usage: u64,
    pub scopes: u64,
}

impl DuplicateKeys {
    pub fn of(project: &Project, call: &Call) -> Self {
        // Gemini CLI's span and record of one request may have nothing else in common.
        let session = call.context.session_id.as_deref().filter(|_| call.facts.from_coding_agent);
        Self {
            response: call
                .facts
                .response_id
                .as_deref()
                .or(session)
                .map_or(0, |id| Self::response_key(project, id)),
            usage: Self::usage_key(call),
            scopes: stable_key(project, &call.scopes.iter().map(String::as_bytes).collect::<Vec<_>>()),
        }
    }

    /// Gemini CLI's spans and log records agree in their input alone.
    fn usage_key(call: &Call) -> u64 {
        call.usage.input_tokens.filter(|input| *input > 0).or(call.usage.output_tokens).unwrap_or(0)
    }

    pub fn response_key(project: &Project, response_id: &str) -> u64 {
        stable_key(project, &[b"response", response_id.as_bytes()])
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct DuplicateRow {
    project: String,
    trace_id: [u8; 16],
    start: i64,
    end: i64,
    response_key: u64,
    usage_key: u64,
    scope_key: u64,
    reporter: String,
}

struct Candidate<'a> {
    project: &'a Project,
    call: &'a Call,
    scopes: u64,
}

fn times(call: &Call) -> TimeRange {
    TimeRange { first: call.start, last: call.end }
}

impl Neighbours {
    /// The other traces with a settled call that may be the same request as one of these.
    pub async fn duplicate_traces(&self, calls: &[(&Project, &Call)]) -> Result<Vec<RelatedTrace>> {
        let has_ids = calls.iter().any(|(_, call)| call.facts.response_id.is_some());
        let slack = if has_ids { Call::MAX_CLOCK_SKEW } else { DUPLICATE_SLACK };
        let around = |before, after| {
            Area::of(calls.iter().map(|(project, call)| (*project, times(call).widened(before, after))))
        };
        // The starts reach hours back, so it is the index of ends that keeps this from reading all those calls.
        let (Some(starts), Some(ends), Some(ends_on_same_clock)) = (
            around(MAX_CALL_DURATION, slack),
            around(slack, MAX_CALL_DURATION + slack),
            around(DUPLICATE_SLACK, MAX_CALL_DURATION + DUPLICATE_SLACK),
        ) else {
            return Ok(Vec::new());
        };
        let mut by_response: HashMap<u64, Vec<Candidate>> = HashMap::default();
        let mut by_usage: HashMap<u64, Vec<Candidate>> = HashMap::default();
        let mut scopes: HashMap<&Project, HashSet<u64>> = HashMap::default();
        for (project, call) in calls {
            let keys = DuplicateKeys::of(project, call);
            by_response.entry(keys.response).or_default().push(Candidate {
                project,
                call,
                scopes: keys.scopes,
            });
            by_usage.entry(keys.usage).or_default().push(Candidate { project, call, scopes: keys.scopes });
            scopes.entry(project).or_default().insert(keys.scopes);
        }
        by_response.remove(&0);
        by_usage.remove(&0);
        // With one library, as is usual, equal usage alone never makes a duplicate. Scope keys differ by project.
        let sole_scopes = scopes.values().filter(|scopes| scopes.len() == 1).flatten();
        let sql = Sql::new(
            "SELECT project, trace_id, start, end, response_key, usage_key, scope_key, CAST(service, 'String') AS reporter FROM calls WHERE",
        )
        .append(starts.condition())
        .then("AND")
        .append(ends.has_time("end"))
        .then("AND (")
        .append(Sql::number_in("response_key", by_response.keys()))
        .then("OR")
        .append(ends_on_same_clock.has_time("end"))
        .then("AND NOT")
        .append(Sql::number_in("scope_key", sole_scopes))
        .then("AND")
        .append(Sql::number_in("usage_key", by_usage.keys()))
        .then(")");
        let mut related = Vec::new();
        for row in self.database.fetch_all::<DuplicateRow>(sql).await? {
            let key = TraceKey::read(&row.project, row.trace_id)?;
            let stored = TimeRange { first: Timestamp(row.start), last: Timestamp(row.end) }
                .widened(DUPLICATE_SLACK, DUPLICATE_SLACK);
            let same_response = by_response.get(&row.response_key).into_iter().flatten();
            let same_usage = by_usage
                .get(&row.usage_key)
                .into_iter()
                .flatten()
                .filter(|other| other.scopes != row.scope_key);
            let is_other =
                |other: &&Candidate| *other.project == key.project && other.call.trace_id != key.trace_id;
            let overlaps = |other: &Candidate| stored.overlaps(times(other.call));
            let is_on_other_clock = |other: &Candidate| {
                let service = other.call.context.service.as_deref().unwrap_or_default();
                (other.scopes != row.scope_key || service != row.reporter)
                    && DuplicateKeys::usage_key(other.call) == row.usage_key
                    && stored.widened(slack, slack).overlaps(times(other.call))
            };
            if same_response.filter(is_other).any(|other| overlaps(other) || is_on_other_clock(other))
                || same_usage.filter(is_other).any(overlaps)
            {
                related.push(RelatedTrace { key, starts: TimeRange::at(Timestamp(row.start)) });
            }
        }
        Ok(related)
    }
}
