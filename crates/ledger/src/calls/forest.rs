//! The spans as trees. A missing parent makes a root, and a cycle is cut at one of its spans.

use std::ops::{Index, Range};

use foldhash::HashMap;
use spanledger_model::{MaybeBoxed, Span, SpanId, TraceId};

/// A span's place in the forest. Nodes are numbered in order of start.
pub(super) type Node = usize;

pub(super) struct Forest<'a> {
    spans: Vec<MaybeBoxed<'a, Span>>,
    parents: Vec<Option<Node>>,
    children: Vec<Vec<Node>>,
    depths: Vec<usize>,
    top_down: Vec<Node>,
    traces: Vec<usize>,
    trace_ids: Vec<TraceId>,
}

impl<'a> Forest<'a> {
    pub fn new(mut spans: Vec<MaybeBoxed<'a, Span>>) -> Self {
        spans.sort_by_cached_key(|span| (span.start, span.trace_id, span.span_id));
        let by_id: HashMap<(TraceId, SpanId), Node> =
            spans.iter().enumerate().map(|(node, span)| ((span.trace_id, span.span_id), node)).collect();
        let mut parents: Vec<Option<Node>> =
            spans.iter().map(|span| by_id.get(&(span.trace_id, span.parent_span_id?)).copied()).collect();
        cut_cycles(&mut parents);

        let mut children = vec![Vec::new(); spans.len()];
        let mut top_down = Vec::with_capacity(spans.len());
        for (node, parent) in parents.iter().enumerate() {
            match parent {
                Some(parent) => children[*parent].push(node),
                None => top_down.push(node),
            }
        }
        let mut depths = vec![0; spans.len()];
        let mut next = 0;
        while let Some(&node) = top_down.get(next) {
            depths[node] = parents[node].map_or(0, |parent| depths[parent] + 1);
            top_down.extend(&children[node]);
            next += 1;
        }

        let mut trace_ids: Vec<TraceId> = spans.iter().map(|span| span.trace_id).collect();
        trace_ids.sort_unstable();
        trace_ids.dedup();
        let traces = spans.iter().map(|span| trace_ids.partition_point(|id| *id < span.trace_id)).collect();
        Self { spans, parents, children, depths, top_down, traces, trace_ids }
    }

    pub fn nodes(&self) -> Range<Node> {
        0..self.spans.len()
    }

    pub fn parent(&self, node: Node) -> Option<Node> {
        self.parents[node]
    }

    /// In order of start.
    pub fn children(&self, node: Node) -> &[Node] {
        &self.children[node]
    }

    /// The children of the same parent that started before it, in order of start.
    pub fn earlier_siblings(&self, node: Node) -> &[Node] {
        let siblings = self.parent(node).map_or(&[][..], |parent| self.children(parent));
        &siblings[..siblings.partition_point(|sibling| *sibling < node)]
    }

    pub fn depth(&self, node: Node) -> usize {
        self.depths[node]
    }

    /// Every parent comes before its children.
    pub fn top_down(&self) -> impl DoubleEndedIterator<Item = Node> {
        self.top_down.iter().copied()
    }

    /// An index into [`Self::trace_ids`].
    pub fn trace_of(&self, node: Node) -> usize {
        self.traces[node]
    }

    /// Sorted.
    pub fn trace_ids(&self) -> &[TraceId] {
        &self.trace_ids
    }

    /// For each node, the nearest node above it that `wanted` accepts.
    pub fn nearest_above(&self, wanted: impl Fn(Node) -> bool) -> Vec<Option<Node>> {
        let mut nearest = vec![None; self.spans.len()];
        for node in self.top_down() {
            nearest[node] = self.parents[node]
                .and_then(|parent| if wanted(parent) { Some(parent) } else { nearest[parent] });
        }
        nearest
    }

    /// For each node, whether `wanted` accepts any node below it.
    pub fn any_below(&self, wanted: impl Fn(Node) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.spans.len()];
        for node in self.top_down().rev() {
            if let Some(parent) = self.parents[node] {
                found[parent] |= found[node] || wanted(node);
            }
        }
        found
    }

    /// Puts the span that started first in front, and of those that started together the outermost.
    pub fn sort_by_start(&self, nodes: &mut [Node]) {
        nodes.sort_by_key(|node| (self[*node].start, self.depths[*node], *node));
    }
}

impl Index<Node> for Forest<'_> {
    type Output = Span;

    fn index(&self, node: Node) -> &Span {
        &self.spans[node]
    }
}

fn cut_cycles(parents: &mut [Option<Node>]) {
    let mut walked_from = vec![None; parents.len()];
    for origin in 0..parents.len() {
        let mut current = Some(origin);
        while let Some(node) = current {
            match walked_from[node] {
                None => walked_from[node] = Some(origin),
                Some(walk) if walk == origin => {
                    parents[node] = None;
                    break;
                }
                Some(_) => break,
            }
            current = parents[node];
        }
    }
}
