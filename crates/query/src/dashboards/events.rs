//! Counts errors, retries, guardrail hits and tool calls from their own rows.
//!
//! A call's row also counts the events that follow it. But a filter or a period would then select them by that call,
//! and a tile would disagree with the chart of errors beside it.

use spanledger_store::{
    Dimension, Figures, Measure, MeasureQuery, Measured, MeasuredGroup, Selection, Source, Store,
};

use crate::Result;

const MAX_KEYS: usize = 10_000;

/// A measure of calls, and the one of `source` that takes its place.
type Replacement = (Measure, Measure);

const SOURCES: [(Source, &[Replacement]); 2] = [
    (
        Source::Events,
        &[
            (Measure::Errors, Measure::Errors),
            (Measure::Retries, Measure::Retries),
            (Measure::GuardrailHits, Measure::GuardrailHits),
        ],
    ),
    (Source::ToolCalls, &[(Measure::ToolCalls, Measure::Count)]),
];

/// Where a measure's rows are when it is split this way, and its name there.
pub(super) fn origin(source: Source, measure: Measure, dimension: Option<&Dimension>) -> (Source, Measure) {
    for (other, replacements) in SOURCES {
        let can_split = source == Source::Calls && dimension.is_none_or(|dimension| other.has(dimension));
        if let Some((_, replacement)) = replacements.iter().find(|(own, _)| can_split && *own == measure) {
            return (other, *replacement);
        }
    }
    (source, measure)
}

pub(super) async fn measure(store: &Store, selection: &Selection, query: &MeasureQuery) -> Result<Measured> {
    let mut query = query.clone();
    let has_error_rate = query.measures.contains(&Measure::ErrorRate);
    if has_error_rate {
        query.measures.extend([Measure::Errors, Measure::ModelCalls, Measure::ToolCalls]);
    }
    let mut measured = store.measures.measure(selection, &query).await?;
    let mut has_changed = has_error_rate;
    for (source, replacements) in SOURCES {
        let lies_there =
            |measure: &Measure| origin(query.source, *measure, query.dimension.as_ref()).0 == source;
        if source == query.source || !query.measures.iter().any(lies_there) {
            continue;
        }
        let measures = replacements.iter().map(|(_, replacement)| *replacement).collect();
        let of_events = MeasureQuery { source, measures, limit: MAX_KEYS, ..query.clone() };
        replace(&mut measured, &store.measures.measure(selection, &of_events).await?, replacements);
        has_changed = true;
    }
    if has_error_rate {
        for group in measured.groups.iter_mut().chain([&mut measured.whole]) {
            group.over_time.values_mut().chain([&mut group.figures]).for_each(set_error_rate);
        }
    }
    if has_changed {
        let rank = |group: &MeasuredGroup| group.figures.get(query.measures[0]).unwrap_or(f64::MIN);
        measured.groups.sort_by(|left, right| rank(right).total_cmp(&rank(left)));
    }
    Ok(measured)
}

fn replace(measured: &mut Measured, events: &Measured, replacements: &[Replacement]) {
    if !measured.has_more {
        for group in &events.groups {
            if !measured.groups.iter().any(|known| known.key == group.key) {
                measured.groups.push(MeasuredGroup { key: group.key.clone(), ..MeasuredGroup::default() });
            }
        }
    }
    replace_in_group(&mut measured.whole, &events.whole, replacements);
    for group in &mut measured.groups {
        let own = events.groups.iter().find(|own| own.key == group.key);
        replace_in_group(group, own.unwrap_or(&MeasuredGroup::default()), replacements);
    }
}

fn replace_in_group(group: &mut MeasuredGroup, events: &MeasuredGroup, replacements: &[Replacement]) {
    for start in events.over_time.keys() {
        group.over_time.entry(*start).or_default();
    }
    let nothing = Figures::default();
    for (own, replacement) in replacements {
        group.figures.set(*own, events.figures.get(*replacement));
        for (start, figures) in &mut group.over_time {
            figures.set(*own, events.over_time.get(start).unwrap_or(&nothing).get(*replacement));
        }
    }
}

/// A span that is neither a model nor a tool call can fail too, so errors may outnumber the calls.
fn set_error_rate(figures: &mut Figures) {
    let [errors, model_calls, tool_calls] = [Measure::Errors, Measure::ModelCalls, Measure::ToolCalls]
        .map(|measure| figures.get(measure).unwrap_or(0.0));
    figures.set(Measure::ErrorRate, Some(errors / (model_calls + tool_calls).max(errors)));
}
