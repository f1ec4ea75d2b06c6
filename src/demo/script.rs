//! The format of the files in `scripts/`. Their texts are [templates](super::template).

use std::collections::BTreeMap;

use serde::Deserialize;

pub type Variables = BTreeMap<String, Vec<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct App {
    pub service: String,
    /// The agent that the user talks to.
    pub agent: String,
    /// On each of its spans.
    pub attributes: BTreeMap<String, String>,
    pub user_prefix: String,
    pub users: u32,
    pub keeps_office_hours: bool,
    pub rate_limit_chance: f64,
    pub feedback_chance: f64,
    /// The fewest and the most conversations that follow a session's first.
    pub follow_ups: [usize; 2],
    pub input_guardrail: Option<String>,
    pub compaction: Option<Compaction>,
    pub releases: Vec<Release>,
    pub agents: BTreeMap<String, Agent>,
    pub tools: BTreeMap<String, Tool>,
    pub documents: BTreeMap<String, String>,
    pub variables: Variables,
    pub conversations: Vec<Conversation>,
}

impl App {
    pub fn all() -> Result<Vec<Self>, toml::de::Error> {
        [
            include_str!("scripts/support.toml"),
            include_str!("scripts/coding.toml"),
            include_str!("scripts/research.toml"),
        ]
        .into_iter()
        .map(toml::from_str)
        .collect()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compaction {
    pub above_tokens: u32,
    pub request: String,
    pub summary: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    pub version: String,
    pub from_day: u64,
    pub prompt_version: String,
    pub variables: Variables,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub provider: String,
    pub model: String,
    pub fallback_model: String,
    pub system: String,
    pub tools: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub description: String,
    /// The description of each parameter. All are required strings.
    pub parameters: BTreeMap<String, String>,
    pub mcp_server: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conversation {
    /// How many sessions of each week begin with it.
    pub sessions: usize,
    pub is_follow_up: bool,
    pub stands_alone: bool,
    /// The user leaves after it, and any feedback is bad.
    pub is_unhappy: bool,
    pub turns: Vec<Turn>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    /// Ways to say it.
    pub user: Vec<String>,
    pub has_image: bool,
    /// Why the input guardrail stops the turn.
    pub blocked: Option<String>,
    pub retrieve: Vec<String>,
    pub steps: Vec<Step>,
}

/// One reply of the model, and the tool calls that it asks for, which run in parallel.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub say: String,
    pub calls: Vec<ToolCall>,
    /// How many attempts are refused before one succeeds.
    pub rate_limits: u32,
    /// An attempt breaks off in the middle of its reply, and is billed.
    pub breaks_off: bool,
    pub falls_back: bool,
    pub is_truncated: bool,
    pub flagged: Option<Flag>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flag {
    pub guardrail: String,
    pub reason: String,
    /// The agent whose model the guardrail asks.
    pub classifier: Option<String>,
}

/// It ends in a `result`, in an `error` (`Type: message`), or in what an `agent` says after its `steps` on a `task`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolCall {
    pub tool: String,
    pub arguments: String,
    pub seconds: Option<f64>,
    pub result: String,
    pub error: Option<String>,
    pub agent: Option<String>,
    pub task: String,
    pub steps: Vec<Step>,
}
