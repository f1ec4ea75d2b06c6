//! Which lines count where uploads overlap: for each time, workspace, key and model, those of the latest upload.

use std::collections::{BTreeSet, HashMap};

use spanledger_model::Timestamp;

use super::lines::{Amounts, Export, LineKey};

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
    let mut lines = Vec::new();
    for (position, export) in exports.iter().enumerate() {
        let mut replacing: HashMap<Scope, Vec<&Export>> = HashMap::new();
        for own in &scopes[position] {
            let later = exports[..position].iter().zip(&scopes).filter(|(later, scopes)| {
                let names_alike = later.is_anthropic_csv == export.is_anthropic_csv;
                later.kind == export.kind && scopes.iter().any(|other| intersect(own, other, names_alike))
            });
            replacing.insert(*own, later.map(|(later, _)| later).collect());
        }
        for (key, amounts) in &export.lines {
            if !replacing[&scope_of(key)].iter().any(|later| (later.from..later.to).contains(&key.start)) {
                lines.push((export, key, *amounts));
            }
        }
    }
    lines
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
