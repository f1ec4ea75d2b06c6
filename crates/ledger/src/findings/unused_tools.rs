//! Tools that an agent carries and never calls. One session can't show that, so the caller brings figures over many.

use spanledger_model::{Finding, FindingKind, Money};

use crate::Ledger;
use crate::stable_hash::StableHash;
use crate::wording::grouped;

/// One tool of one agent, over a period.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolUsage {
    pub service: Option<String>,
    pub agent: Option<String>,
    pub tool: String,
    /// The sessions that had its definition in a prompt.
    pub sessions: u64,
    /// How often it was called.
    pub uses: u64,
    /// What its `tool_definitions` segments cost.
    pub cost: Option<Money>,
}

/// One finding for each tool that enough sessions carried and none called, the most expensive first.
pub fn unused_tools(ledger: &Ledger, figures: &[ToolUsage]) -> Vec<Finding> {
    let is_unused = |tool: &&ToolUsage| {
        tool.uses == 0
            && !tool.tool.is_empty()
            && tool.sessions >= ledger.findings.unused_tools_sessions
            && !ledger.mutes(FindingKind::UnusedTools, Some(&tool.tool), tool.agent.as_deref())
    };
    let mut findings: Vec<Finding> = figures.iter().filter(is_unused).map(describe).collect();
    findings.sort_by_key(|finding| (std::cmp::Reverse(finding.wasted), finding.instance));
    findings
}

fn describe(figures: &ToolUsage) -> Finding {
    let (service, agent) = (figures.service.as_deref(), figures.agent.as_deref());
    let sender = agent.or(service).unwrap_or("The app");
    let tool = &figures.tool;
    Finding {
        kind: FindingKind::UnusedTools,
        subject: tool.clone(),
        instance: StableHash::of(tool).and(service.unwrap_or("")).and(agent.unwrap_or("")).finish(),
        message: format!(
            "{sender} sent the definition of {tool} in {} sessions and never called the tool.",
            grouped(figures.sessions)
        ),
        fix: "Remove the tool from the agent's tool list, or load its definition only when it is needed."
            .to_owned(),
        tool: Some(tool.clone()),
        agent: figures.agent.clone(),
        wasted: figures.cost,
        ..Finding::default()
    }
}
