//! Tool calls, each once, whether a framework, an MCP client and its server all describe it or only one of them.

use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{Event, EventKind, Span, SpanKind, ToolFacts};

use super::FoundEvent;
use super::failures::cause;
use super::forest::{Forest, Node};
use super::pairing::{Candidate, Extent, pair};
use super::sets::Sets;
use super::traces::Links;

const MAX_SAME_CALL_GAP: Duration = Duration::from_secs(1);

pub(super) struct ToolExecution {
    /// The earliest first.
    pub spans: Vec<Node>,
    pub event: Event,
}

impl ToolExecution {
    pub fn into_found(self) -> FoundEvent {
        FoundEvent { nodes: self.spans, event: self.event }
    }
}

/// In order of start.
pub(super) fn find(forest: &Forest, links: &mut Links) -> Vec<ToolExecution> {
    let mut tools: Vec<Node> = forest.nodes().filter(|node| forest[*node].kind == SpanKind::Tool).collect();
    if tools.is_empty() {
        return Vec::new();
    }
    let mut sets = Sets::new(forest.nodes().len());
    merge_nested(forest, &mut tools, &mut sets);
    merge_by_call_id(forest, &groups(forest, &tools, &sets), links, &mut sets);
    merge_by_name(forest, &groups(forest, &tools, &sets), links, &mut sets);
    let calls = groups(forest, &tools, &sets).into_iter();
    calls.map(|spans| ToolExecution { event: describe(forest, &spans), spans }).collect()
}

fn name(span: &Span) -> &str {
    span.tool.as_ref().map_or(&span.name, |tool| &tool.name)
}

fn call_id(span: &Span) -> Option<&str> {
    span.tool.as_ref()?.call_id.as_deref()
}

/// Frameworks put an MCP server's name before the tool's: `mcp__files__read`, `files_read`.
fn is_same_tool(outer: &Span, inner: &Span) -> bool {
    let is_mcp = inner.tool.as_ref().is_some_and(|tool| tool.mcp_server.is_some());
    let prefix = name(outer).strip_suffix(name(inner));
    let same_name =
        prefix.is_some_and(|prefix| prefix.is_empty() || (is_mcp && prefix.ends_with(['_', '.', '-', '/'])));
    match call_id(outer).zip(call_id(inner)) {
        Some((outer, inner)) => outer == inner,
        None => same_name,
    }
}

/// A tool span over one span of the same tool is that call. Over several it is a wrapper, and leaves `tools`.
fn merge_nested(forest: &Forest, tools: &mut Vec<Node>, sets: &mut Sets) {
    let hosts = forest.nearest_above(|node| matches!(forest[node].kind, SpanKind::Tool | SpanKind::Agent));
    let mut beneath: HashMap<Node, Vec<Node>> = HashMap::default();
    for tool in tools.iter().copied() {
        let is_same =
            |host: &Node| forest[*host].kind == SpanKind::Tool && is_same_tool(&forest[*host], &forest[tool]);
        if let Some(host) = hosts[tool].filter(is_same) {
            beneath.entry(host).or_default().push(tool);
        }
    }
    for tool in std::mem::take(tools) {
        let is_call = match beneath.get(&tool).map(Vec::as_slice) {
            None => true,
            Some([only]) => sets.join(tool, *only).is_some(),
            Some(_) => false,
        };
        if is_call {
            tools.push(tool);
        }
    }
}

fn extent_of<'a>(forest: &'a Forest, spans: &[Node]) -> Extent<'a> {
    let of_span = |node: Node| Extent::of(&forest[node], forest.trace_of(node));
    let mut extent = of_span(spans[0]);
    for node in &spans[1..] {
        extent.include(&of_span(*node));
    }
    extent
}

/// A span, a log record and a transcript may each give an MCP tool another name.
fn merge_by_call_id(forest: &Forest, groups: &[Vec<Node>], links: &mut Links, sets: &mut Sets) {
    let candidates = groups.iter().filter_map(|spans| {
        Some(Candidate { key: call_id(&forest[spans[0]])?, id: spans[0], extent: extent_of(forest, spans) })
    });
    let session = |node: Node| forest[node].context.session_id.as_deref();
    let agree = |first: Node, second: Node| {
        links.family(first) == links.family(second)
            || session(first).is_some_and(|id| session(second) == Some(id))
    };
    for (first, second) in pair(candidates.collect(), MAX_SAME_CALL_GAP, agree) {
        links.connect(&[first, second]);
        sets.join(first, second);
    }
}

fn merge_by_name(forest: &Forest, groups: &[Vec<Node>], links: &Links, sets: &mut Sets) {
    let candidates = groups.iter().map(|spans| Candidate {
        key: (links.family(spans[0]), name(&forest[spans[0]])),
        id: spans[0],
        extent: extent_of(forest, spans),
    });
    let agree = |first: Node, second: Node| is_same_tool(&forest[first], &forest[second]);
    for (first, second) in pair(candidates.collect(), Duration::ZERO, agree) {
        sets.join(first, second);
    }
}

fn groups(forest: &Forest, tools: &[Node], sets: &Sets) -> Vec<Vec<Node>> {
    let mut by_leader: HashMap<Node, Vec<Node>> = HashMap::default();
    for tool in tools {
        by_leader.entry(sets.leader(*tool)).or_default().push(*tool);
    }
    let mut groups: Vec<Vec<Node>> = by_leader.into_values().collect();
    for spans in &mut groups {
        forest.sort_by_start(spans);
    }
    groups.sort_by_key(|spans| spans[0]);
    groups
}

fn describe(forest: &Forest, nodes: &[Node]) -> Event {
    let main = &forest[nodes[0]];
    let spans = || nodes.iter().map(|node| &forest[*node]);
    let fact =
        |read: fn(&ToolFacts) -> &Option<String>| spans().find_map(|span| read(span.tool.as_ref()?).clone());
    let failure = spans().find_map(|span| span.failure.as_ref());
    Event {
        start: main.start,
        end: spans().map(|span| span.end).fold(main.start, Ord::max),
        kind: EventKind::ToolCall,
        name: name(main).to_owned(),
        message: failure.and_then(cause),
        mcp_server: fact(|tool| &tool.mcp_server),
        tool_call_id: fact(|tool| &tool.call_id),
        input: spans().find_map(|span| span.input),
        output: spans().find_map(|span| span.output),
        failed: failure.is_some(),
        ..Event::default()
    }
}
