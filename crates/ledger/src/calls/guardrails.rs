//! Guardrail hits, each once, on the deepest span that names the guardrail.

use foldhash::{HashMap, HashSet};
use spanledger_model::{Event, EventKind, SpanId, SpanKind};

use super::FoundEvent;
use super::forest::{Forest, Node};
use super::requests::ProviderRequest;

pub(super) fn hits(forest: &Forest, requests: &[ProviderRequest]) -> Vec<FoundEvent> {
    let hits_on = |node: Node| forest[node].guardrails.iter().filter(|check| check.hit);
    let flagged: Vec<Node> = forest.nodes().filter(|node| hits_on(*node).next().is_some()).collect();
    if flagged.is_empty() {
        return Vec::new();
    }
    // A tripped guardrail ends the spans above it too, and they repeat its name.
    let flagged_above = forest.nearest_above(|node| hits_on(node).next().is_some());
    let mut repeats: HashSet<(Node, &str)> = HashSet::default();
    for node in &flagged {
        repeats.extend(hits_on(*node).filter_map(|check| Some((flagged_above[*node]?, check.name.as_str()))));
    }
    let mut calls_beneath: HashMap<Node, Vec<SpanId>> = HashMap::default();
    for first in requests.iter().filter(|request| request.is_billed()).map(ProviderRequest::first) {
        if let Some(guardrail) = flagged_above[first].filter(|node| forest[*node].kind == SpanKind::Guardrail)
        {
            calls_beneath.entry(guardrail).or_default().push(forest[first].span_id);
        }
    }
    let mut found = Vec::new();
    for node in flagged {
        let span = &forest[node];
        for check in hits_on(node).filter(|check| !repeats.contains(&(node, check.name.as_str()))) {
            let event = Event {
                start: span.start,
                end: span.end.max(span.start),
                kind: EventKind::GuardrailHit,
                name: check.name.clone(),
                verdict: check.verdict.clone(),
                message: check.reason.clone(),
                input: span.input,
                model_span_ids: calls_beneath.remove(&node).unwrap_or_default(),
                ..Event::default()
            };
            found.push(FoundEvent { nodes: vec![node], event });
        }
    }
    found
}
