//! What each instrumentation library gave us in a trace.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::SpanId;
use crate::names::named_enum;

named_enum! {
    /// The order is stored, so a new one goes last.
    pub enum Signal {
        #[default]
        Calls,
        Usage,
        CacheUsage,
        Prompts,
        Replies,
        ToolDefinitions,
        ToolCalls,
        Retrievals,
        Session,
        /// A span that looks like a model call, and yields none.
        UnreadCall,
    }
}

impl Signal {
    pub fn bit(self) -> u64 {
        1 << self as u8
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LibraryReport {
    /// The instrumentation scope. It may be empty.
    pub name: String,
    /// The bits of the signals.
    pub signals: u64,
    /// The first span that looks like a model call and yields none.
    pub unread_span: Option<SpanId>,
    /// The keys that make such spans look like calls.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unread_keys: BTreeSet<String>,
}

impl LibraryReport {
    pub fn gave(&self, signal: Signal) -> bool {
        self.signals & signal.bit() != 0
    }
}
