//! The instrumentation libraries seen in a project: what each gave us, and the setting that gives more.

use serde::Serialize;
use spanledger_ledger::describe_notice_from;
use spanledger_model::{Filter, Notice, Signal, Timestamp, TraceId};
use spanledger_store::{LibraryCount, Selection};
use utoipa::ToSchema;

use crate::{Reader, Result};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Libraries {
    /// The commonest first, and at most 200.
    pub items: Vec<Library>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Library {
    /// Its instrumentation scope. It is empty where the spans name none.
    pub name: String,
    pub traces: u64,
    pub gave: Vec<SignalCount>,
    /// At most twenty.
    pub services: Vec<String>,
    /// The keys that make spans look like model calls, where none could be read.
    pub unread_keys: Vec<String>,
    pub unread_example: Option<TraceId>,
    pub advice: Vec<Advice>,
    pub last_seen: Timestamp,
    /// The filter that finds its traces.
    pub q: String,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct SignalCount {
    pub signal: Signal,
    pub traces: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Advice {
    pub lacks: &'static str,
    pub fix: &'static str,
    pub setting: Option<&'static str>,
}

impl Library {
    pub fn traces_with(&self, signal: Signal) -> u64 {
        self.gave.iter().find(|count| count.signal == signal).map_or(0, |count| count.traces)
    }
}

pub async fn list_libraries(reader: &Reader, selection: &Selection) -> Result<Libraries> {
    let counts = reader.store.measures.library_counts(selection, None).await?;
    let names_sessions =
        counts.iter().flat_map(|count| &count.signals).any(|given| given.0 == Signal::Session && given.1 > 0);
    Ok(Libraries {
        items: counts.into_iter().map(|count| describe(count, &selection.filter, names_sessions)).collect(),
    })
}

/// Any library's span may name the session for the others.
pub(crate) fn describe(count: LibraryCount, filter: &Filter, names_sessions: bool) -> Library {
    let mut library = Library {
        q: filter.and(&Filter::term("library", &count.name)),
        name: count.name,
        traces: count.traces,
        gave: count.signals.into_iter().map(|(signal, traces)| SignalCount { signal, traces }).collect(),
        services: count.services,
        unread_keys: count.unread_keys,
        unread_example: count.unread_example,
        advice: Vec::new(),
        last_seen: count.last_seen,
    };
    let with = |signal| library.traces_with(signal);
    let (calls, usage) = (with(Signal::Calls), with(Signal::Usage));
    let gaps = [
        ("Readable calls", Notice::UnreadModelCall, with(Signal::UnreadCall) > 0),
        ("Usage", Notice::UsageMissing, calls > 0 && usage == 0),
        ("Cached tokens", Notice::CacheUsageMissing, usage > 0 && with(Signal::CacheUsage) == 0),
        ("Prompts", Notice::ContentNotCaptured, calls > 0 && with(Signal::Prompts) == 0),
    ];
    for (lacks, notice, _) in gaps.into_iter().filter(|(.., applies)| *applies) {
        let text = describe_notice_from(notice, std::slice::from_ref(&library.name));
        library.advice.extend(text.fix.map(|fix| Advice { lacks, fix, setting: text.setting }));
    }
    if calls > 0 && !names_sessions {
        let fix =
            "Set this attribute on any span of each trace, so that a conversation's traces replay together.";
        library.advice.push(Advice { lacks: "Sessions", fix, setting: Some("session.id") });
    }
    library
}
