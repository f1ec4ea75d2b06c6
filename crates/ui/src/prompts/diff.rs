//! Two texts side by side, with the changed words marked and long unchanged stretches folded.

use std::time::Duration;

use leptos::prelude::*;
use similar::{ChangeTag, TextDiff};
use spanledger_query::prompts::{LineChange, PromptDiffLine};

use crate::{format, widgets};

const LINES_AROUND_A_CHANGE: usize = 3;
/// Longer lines are marked as a whole.
const MAX_LINE_BY_WORDS: usize = 20_000;
const PATIENCE_PER_LINE: Duration = Duration::from_millis(5);

pub(super) fn side_by_side(lines: &[PromptDiffLine]) -> AnyView {
    if lines.is_empty() {
        return widgets::empty(
            "There is no text to compare",
            "Content capture was off for one of these versions, or its text has expired.",
        );
    }
    let is_same = |line: &PromptDiffLine| line.change == LineChange::Same;
    let stretch =
        |lines: &[PromptDiffLine]| if is_same(&lines[0]) { unchanged(lines) } else { changed(lines) };
    let stretches: Vec<AnyView> =
        lines.chunk_by(|left, right| is_same(left) == is_same(right)).map(stretch).collect();
    let verdict = lines
        .iter()
        .all(is_same)
        .then(|| view! { <p class="panel-lead">"The texts are the same."</p> }.into_any());
    view! { {verdict} <div class="prompt-diff">{stretches}</div> }.into_any()
}

fn pair(before: AnyView, after: AnyView) -> AnyView {
    view! { <div class="pair">{before}{after}</div> }.into_any()
}

fn cell(class: &'static str, content: AnyView) -> AnyView {
    view! { <div class=class>{content}</div> }.into_any()
}

fn unchanged(lines: &[PromptDiffLine]) -> AnyView {
    let twice = |line: &PromptDiffLine| {
        pair(cell("same", line.text.clone().into_any()), cell("same", line.text.clone().into_any()))
    };
    let pairs = |lines: &[PromptDiffLine]| lines.iter().map(twice).collect::<Vec<_>>();
    if lines.len() <= 3 * LINES_AROUND_A_CHANGE {
        return pairs(lines).into_any();
    }
    let (head, rest) = lines.split_at(LINES_AROUND_A_CHANGE);
    let (folded, tail) = rest.split_at(rest.len() - LINES_AROUND_A_CHANGE);
    let summary = format!("{} unchanged lines", format::count(folded.len() as u64));
    view! { {pairs(head)} <details><summary>{summary}</summary>{pairs(folded)}</details> {pairs(tail)} }
        .into_any()
}

fn changed(lines: &[PromptDiffLine]) -> AnyView {
    let of = |change| {
        lines.iter().filter(|line| line.change == change).map(|line| line.text.as_str()).collect::<Vec<_>>()
    };
    let (removed, added) = (of(LineChange::Removed), of(LineChange::Added));
    let row = |position: usize| {
        let (before, after) = (removed.get(position).copied(), added.get(position).copied());
        let (old, new) = marked(before.unwrap_or_default(), after.unwrap_or_default());
        pair(
            cell(before.map_or("absent", |_| "removed"), old.into_any()),
            cell(after.map_or("absent", |_| "added"), new.into_any()),
        )
    };
    (0..removed.len().max(added.len())).map(row).collect::<Vec<_>>().into_any()
}

fn marked(before: &str, after: &str) -> (Vec<AnyView>, Vec<AnyView>) {
    let removed = |text: String| view! { <del>{text}</del> }.into_any();
    let added = |text: String| view! { <ins>{text}</ins> }.into_any();
    if before.len().max(after.len()) > MAX_LINE_BY_WORDS {
        return (vec![removed(before.to_owned())], vec![added(after.to_owned())]);
    }
    let words = TextDiff::configure().timeout(PATIENCE_PER_LINE).diff_words(before, after);
    let changes: Vec<_> = words.iter_all_changes().collect();
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for run in changes.chunk_by(|left, right| left.tag() == right.tag()) {
        let text: String = run.iter().map(|change| change.value()).collect();
        match run[0].tag() {
            ChangeTag::Delete => old.push(removed(text)),
            ChangeTag::Insert => new.push(added(text)),
            ChangeTag::Equal => {
                old.push(text.clone().into_any());
                new.push(text.into_any());
            }
        }
    }
    (old, new)
}
