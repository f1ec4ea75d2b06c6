//! The failures that no later attempt made good.

use foldhash::HashMap;
use spanledger_model::{Event, EventKind, Failure, SpanKind, Timestamp};

use super::FoundEvent;
use super::attempts::CLOCK_TICK;
use super::forest::{Forest, Node};
use super::requests::ProviderRequest;
use super::tools::ToolExecution;

/// A failure in one line, with its HTTP status where the message lacks it.
pub(super) fn cause(failure: &Failure) -> Option<String> {
    let words = Some(failure.message.as_str())
        .filter(|message| !message.is_empty())
        .or(failure.error_type.as_deref());
    match (failure.http_status.map(|status| status.to_string()), words) {
        (Some(status), Some(words)) if !words.contains(&status) => Some(format!("{status} {words}")),
        (status, None) => status,
        (_, words) => words.map(str::to_owned),
    }
}

/// An exception fails every span that it passes through, so only the deepest is listed. A request or a tool call
/// stands for the HTTP spans beneath it.
pub(super) fn errors(
    forest: &Forest,
    requests: &[ProviderRequest],
    tool_calls: &[ToolExecution],
    attempts: &[FoundEvent],
    hits: &[FoundEvent],
) -> Vec<FoundEvent> {
    let has_failed = |node: Node| forest[node].failure.is_some();
    if !forest.nodes().any(has_failed) {
        return Vec::new();
    }
    let mark = |events: &[FoundEvent], wanted: fn(&Event) -> bool| {
        let mut marked = vec![false; forest.nodes().len()];
        let nodes = events.iter().filter(|found| wanted(&found.event)).flat_map(|found| &found.nodes);
        for node in nodes {
            marked[*node] = true;
        }
        marked
    };
    let (retried, blocked) = (mark(attempts, |event| event.failed), mark(hits, |_| true));
    let mut groups: Vec<Option<&[Node]>> = vec![None; forest.nodes().len()];
    for spans in
        requests.iter().map(|request| &request.spans).chain(tool_calls.iter().map(|call| &call.spans))
    {
        for node in spans {
            groups[*node] = Some(spans);
        }
    }
    let owners = forest.nearest_above(|node| groups[node].is_some() || forest[node].kind != SpanKind::Other);
    let is_plumbing = |node: Node| {
        forest[node].kind == SpanKind::Other
            && owners[node]
                .and_then(|owner| groups[owner])
                .is_some_and(|spans| spans.iter().any(|span| has_failed(*span)))
    };
    let resumed = latest_retry_below(forest, attempts);
    // A wrapper gave up, and the attempt that it ended with was made again outside it.
    let was_passed_on =
        |node: Node| resumed[node].is_some_and(|resumed| resumed + CLOCK_TICK >= forest[node].end);
    let is_open =
        |node: Node| has_failed(node) && !retried[node] && !is_plumbing(node) && !was_passed_on(node);
    let explained_below = forest.any_below(|node| is_open(node) || blocked[node]);

    let models: HashMap<Node, Option<&str>> =
        requests.iter().map(|request| (request.first(), request.model())).collect();
    let mut listed = vec![false; forest.nodes().len()];
    let mut found = Vec::new();
    for node in forest.nodes().filter(|node| is_open(*node) && !blocked[*node] && !explained_below[*node]) {
        let nodes = groups[node].map_or_else(|| vec![node], <[Node]>::to_vec);
        if !listed[nodes[0]] {
            listed[nodes[0]] = true;
            let model = models.get(&nodes[0]).copied().flatten();
            found.push(FoundEvent { event: describe(forest, &nodes, model), nodes });
        }
    }
    found
}

/// For each span, when the last attempt began that followed a failure beneath it.
fn latest_retry_below(forest: &Forest, attempts: &[FoundEvent]) -> Vec<Option<Timestamp>> {
    let mut latest = vec![None; forest.nodes().len()];
    for FoundEvent { nodes, event } in
        attempts.iter().filter(|found| found.event.failed && found.event.end > found.event.start)
    {
        for parent in nodes.iter().filter_map(|node| forest.parent(*node)) {
            latest[parent] = latest[parent].max(Some(event.end));
        }
    }
    for node in forest.top_down().rev() {
        if let Some(parent) = forest.parent(node) {
            latest[parent] = latest[parent].max(latest[node]);
        }
    }
    latest
}

fn describe(forest: &Forest, nodes: &[Node], model: Option<&str>) -> Event {
    let main = &forest[nodes[0]];
    let causes = nodes.iter().filter_map(|node| cause(forest[*node].failure.as_ref()?));
    Event {
        start: main.start,
        end: main.end.max(main.start),
        kind: EventKind::Error,
        name: model.unwrap_or(main.tool.as_ref().map_or(&main.name, |tool| &tool.name)).to_owned(),
        message: causes.max_by_key(String::len),
        failed: true,
        ..Event::default()
    }
}
