//! Which lines count where uploads overlap: for each time, workspace, key and model, those of the latest upload.
//! But some hours of a day never take the place of the whole day.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use spanledger_model::Timestamp;

use super::lines::{Amounts, Export, LineKey};

const DAY: Duration = Duration::from_hours(24);

/// A workspace, a key and a model. An empty one stands for all.
type Scope<'a> = [&'a str; 3];

/// `exports` are of one provider, the latest first. `identities` has one name for all the spellings of a model.
pub(super) fn current_lines<'a>(
    exports: &'a [Export],
    identities: &HashMap<&str, String>,
) -> Vec<(&'a Export, &'a LineKey, Amounts)> {
    let scope_of =
        |key: &'a LineKey| -> Scope { [&key.workspace, &key.api_key, &identities[key.model.as_str()]] };
    let scopes: Vec<BTreeSet<Scope>> =
        exports.iter().map(|export| export.lines.iter().map(|(key, _)| scope_of(key)).collect()).collect();
    let days: Vec<_> = exports.iter().map(whole_days).collect();
    let mut lines = Vec::new();
    for (position, export) in exports.iter().enumerate() {
        let rivals_of = |own: &Scope| -> Vec<usize> {
            let is_rival = |other: &usize| {
                let names_alike = exports[*other].is_anthropic_csv == export.is_anthropic_csv;
                exports[*other].kind == export.kind
                    && scopes[*other].iter().any(|scope| intersect(own, scope, names_alike))
            };
            (0..exports.len()).filter(|other| *other != position).filter(is_rival).collect()
        };
        let rivals: HashMap<Scope, Vec<usize>> =
            scopes[position].iter().map(|own| (*own, rivals_of(own))).collect();
        for (key, amounts) in &export.lines {
            let wins = |other: &usize| {
                let (rival, is_later) = (&exports[*other], *other < position);
                let covers = |export: &Export, day: Timestamp| export.from <= day && day + DAY <= export.to;
                let day = days[*other].as_ref().and_then(|days| days.range(..=key.start).next_back());
                match (&days[position], day.filter(|day| key.start < **day + DAY)) {
                    (None, Some(day)) if !covers(export, *day) => true,
                    (Some(_), _) if days[*other].is_none() => is_later && covers(rival, key.start),
                    _ => is_later && (rival.from..rival.to).contains(&key.start),
                }
            };
            if !rivals[&scope_of(key)].iter().any(wins) {
                lines.push((export, key, *amounts));
            }
        }
    }
    lines
}

/// The starts of the days that have lines. `None` for an export by the hour or the minute.
fn whole_days(export: &Export) -> Option<BTreeSet<Timestamp>> {
    let starts: BTreeSet<Timestamp> = export.lines.iter().map(|(key, _)| key.start).collect();
    let begins_day = |time: &Timestamp| time.since(export.from).as_nanos().is_multiple_of(DAY.as_nanos());
    (export.day_start != Timestamp::MIN || starts.iter().chain([&export.to]).all(begins_day))
        .then_some(starts)
}

/// A name cannot be compared with an id.
fn intersect([workspace, key, model]: &Scope, other: &Scope, names_alike: bool) -> bool {
    let meets = |own: &str, other: &str| own.is_empty() || other.is_empty() || own == other;
    meets(model, other[2]) && (!names_alike || (meets(workspace, other[0]) && meets(key, other[1])))
}

/// The times that the exports cover, in order and apart.
pub(super) fn covered_times(exports: &[Export]) -> Vec<(Timestamp, Timestamp)> {
    let mut times: Vec<(Timestamp, Timestamp)> =
        exports.iter().map(|export| (export.from, export.to)).collect();
    times.sort();
    let mut joined: Vec<(Timestamp, Timestamp)> = Vec::new();
    for (from, to) in times {
        match joined.last_mut() {
            Some((_, end)) if from <= *end => *end = to.max(*end),
            _ => joined.push((from, to)),
        }
    }
    joined
}
