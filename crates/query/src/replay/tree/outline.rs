//! Spans in depth-first order, whatever graph their parent links form.

use foldhash::HashMap;
use spanledger_model::{Span, SpanId};

/// A span's descendants are the rows that follow it, up to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Node {
    /// An index into the spans.
    pub span: usize,
    /// The row of its parent, which comes earlier.
    pub parent: Option<usize>,
    pub end: usize,
}

/// Siblings keep the order of `spans`. A span whose parent is missing is a root, and so is one span of each cycle.
pub(super) fn outline(spans: &[Span]) -> Vec<Node> {
    let positions: HashMap<SpanId, usize> = spans.iter().map(|span| span.span_id).zip(0..).collect();
    let parents: Vec<Option<usize>> =
        spans.iter().map(|span| positions.get(&span.parent_span_id?).copied()).collect();
    let mut children = vec![Vec::new(); spans.len()];
    for (span, parent) in parents.iter().enumerate() {
        if let Some(parent) = parent {
            children[*parent].push(span);
        }
    }
    let mut nodes: Vec<Node> = Vec::with_capacity(spans.len());
    let (mut is_placed, mut is_climbed) = (vec![false; spans.len()], vec![false; spans.len()]);
    for first in (0..spans.len()).filter(|span| parents[*span].is_none()).chain(0..spans.len()) {
        let mut root = first;
        while let Some(parent) = parents[root].filter(|_| !is_placed[root] && !is_climbed[root]) {
            is_climbed[root] = true;
            root = parent;
        }
        let mut pending = vec![(root, None)];
        while let Some((span, parent)) = pending.pop() {
            if !std::mem::replace(&mut is_placed[span], true) {
                pending.extend(children[span].iter().rev().map(|child| (*child, Some(nodes.len()))));
                nodes.push(Node { span, parent, end: nodes.len() + 1 });
            }
        }
    }
    for row in (0..nodes.len()).rev() {
        if let Some(parent) = nodes[row].parent {
            nodes[parent].end = nodes[parent].end.max(nodes[row].end);
        }
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(parents: impl IntoIterator<Item = u64>) -> Vec<Span> {
        let id = |number: u64| SpanId(number.to_be_bytes());
        let span = |(parent, number)| Span {
            span_id: id(number),
            parent_span_id: Some(id(parent)),
            ..Span::default()
        };
        parents.into_iter().zip(0..).map(span).collect()
    }

    #[test]
    fn every_span_of_any_graph_stands_once_within_its_parent() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let spans = spans((0..12).map(|_| random.u64(..14)));
            let nodes = outline(&spans);
            let mut listed: Vec<usize> = nodes.iter().map(|node| node.span).collect();
            listed.sort_unstable();
            assert_eq!(listed, Vec::from_iter(0..12));
            for (row, node) in nodes.iter().enumerate() {
                let Some(parent) = node.parent else { continue };
                assert!(parent < row && node.end <= nodes[parent].end);
                assert_eq!(spans[node.span].parent_span_id, Some(spans[nodes[parent].span].span_id));
            }
        }
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let nodes = outline(&spans(1..=50_000));
        assert_eq!(nodes[0], Node { span: 49_999, parent: None, end: 50_000 });
    }
}
