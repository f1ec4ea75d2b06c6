//! What an add or an import does to the stored cases. A field that it does not name stays as it is.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use spanledger_model::{Case, ContentHash, Project, TraceId};
use spanledger_store::CaseChange;
use utoipa::ToSchema;

use crate::Result;
use crate::error::{check_name, require};
use crate::text::value_text;

/// A new case, or changes to one. A field that is left out stays as it is, and `null` clears it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CaseEdit {
    /// Left out, this is the case with the same input.
    pub id: String,
    /// Text, a list of messages, or any other JSON value. A new case needs one.
    pub input: Value,
    #[serde(with = "serde_with::rust::double_option")]
    #[schema(value_type = Option<Value>)]
    pub expected: Option<Option<Value>>,
    /// Each key is a field of its own.
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
    #[serde(with = "serde_with::rust::double_option")]
    #[schema(value_type = Option<TraceId>)]
    pub trace_id: Option<Option<TraceId>>,
}

impl From<Case> for CaseEdit {
    fn from(Case { id, input, expected, metadata, trace_id }: Case) -> Self {
        Self { id, input, expected: expected.map(Some), metadata, trace_id: trace_id.map(Some) }
    }
}

impl CaseEdit {
    pub fn applied_to(self, mut case: Case) -> Case {
        if !self.input.is_null() {
            case.input = self.input;
        }
        case.expected = self.expected.unwrap_or(case.expected);
        case.trace_id = self.trace_id.unwrap_or(case.trace_id);
        for (key, value) in self.metadata {
            match value {
                Value::Null => case.metadata.shift_remove(&key),
                value => case.metadata.insert(key, value),
            };
        }
        case.keep_long_numbers_as_text();
        case
    }

    fn without_blanks(mut self) -> Self {
        self.metadata.retain(|_, value| !value.is_null());
        Self {
            expected: self.expected.filter(Option::is_some),
            trace_id: self.trace_id.filter(Option::is_some),
            ..self
        }
    }
}

/// How edits meet the stored cases.
#[derive(Clone, Debug)]
pub enum Merge {
    /// They change the fields that they name. Cases with these ids are removed.
    Edit { remove: HashSet<String> },
    /// As `Edit`, but a blank clears nothing, since most blank cells of a file are just not filled in.
    Import,
    /// As `Edit`, and all other cases are removed.
    Replace,
    /// A case that is there already stays as it is.
    AddNew,
}

impl Merge {
    /// `None` where any case may be, or may have the input of an edit.
    pub(super) fn ids_touched<'a>(&'a self, edits: &'a [CaseEdit]) -> Option<Vec<&'a str>> {
        let Self::Edit { remove } = self else { return None };
        let ids = edits.iter().map(|edit| &edit.id).chain(remove);
        ids.map(|id| Some(id.as_str()).filter(|id| !id.is_empty())).collect()
    }
}

impl Default for Merge {
    fn default() -> Self {
        Self::Edit { remove: HashSet::new() }
    }
}

#[derive(Default)]
pub(super) struct Merged {
    pub changes: Vec<CaseChange>,
    /// The cases that `Merge::Import` or `Merge::AddNew` spared a change.
    pub spared: usize,
    /// The changed cases that only their order told from others with the same input.
    pub matched_in_order: usize,
}

/// The same in every project, so that runs can be compared wherever a file was imported.
pub fn id_of_input(input: &Value) -> String {
    let mut input = input.clone();
    spanledger_model::long_numbers::as_text_if_marked(&mut input);
    ContentHash::of(&Project::default(), value_text(&input).as_bytes()).to_string()[..12].to_owned()
}

pub(super) fn merge(current: &[Case], mut edits: Vec<CaseEdit>, how: &Merge) -> Result<Merged> {
    let mut others: HashMap<&str, &Case> = current.iter().map(|case| (case.id.as_str(), case)).collect();
    let found_by_input = assign_ids(current, &mut edits)?;
    let cases_by_input = LazyCell::new(|| {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for case in current {
            *counts.entry(id_of_input(&case.input)).or_default() += 1;
        }
        counts
    });
    let mut merged = Merged::default();
    for mut edit in edits {
        let Some(earlier) = others.remove(edit.id.as_str()) else {
            require!(!edit.input.is_null(), "The new case `{}` needs an `input`.", edit.id);
            let empty = Case { id: edit.id.clone(), ..Case::default() };
            merged.changes.push(CaseChange::Add(edit.applied_to(empty)));
            continue;
        };
        // The input only found the case, and someone may have reworded it since.
        if found_by_input.contains(&edit.id) && !matches!(how, Merge::Replace) {
            edit.input = Value::Null;
        }
        let as_asked = edit.clone().applied_to(earlier.clone());
        let case = match how {
            Merge::Edit { .. } | Merge::Replace => as_asked.clone(),
            Merge::Import => edit.without_blanks().applied_to(earlier.clone()),
            Merge::AddNew => earlier.clone(),
        };
        merged.spared += usize::from(case != as_asked || matches!(how, Merge::AddNew));
        if case != *earlier {
            let is_ambiguous =
                found_by_input.contains(&case.id) && cases_by_input[&id_of_input(&earlier.input)] > 1;
            merged.matched_in_order += usize::from(is_ambiguous);
            merged.changes.push(CaseChange::Replace(case));
        }
    }
    let is_removed = |id: &&str| match how {
        Merge::Edit { remove } => remove.contains(*id),
        Merge::Replace => true,
        Merge::Import | Merge::AddNew => false,
    };
    merged.changes.extend(others.into_keys().filter(is_removed).map(|id| CaseChange::Remove(id.to_owned())));
    Ok(merged)
}

/// An edit with no id takes that of a case with its input, or else one made of the input. Returns the ids so given.
fn assign_ids(current: &[Case], edits: &mut [CaseEdit]) -> Result<HashSet<String>> {
    let mut named = HashSet::new();
    for edit in edits.iter().filter(|edit| !edit.id.is_empty()) {
        check_name("a case, which is its `id`,", &edit.id)?;
        require!(named.insert(edit.id.clone()), "Two cases have the id `{}`. Give each its own.", edit.id);
    }
    let mut given = HashSet::new();
    if named.len() == edits.len() {
        return Ok(given);
    }
    let mut by_input: HashMap<String, VecDeque<&str>> = HashMap::new();
    for case in current.iter().filter(|case| !named.contains(&case.id)) {
        by_input.entry(id_of_input(&case.input)).or_default().push_back(&case.id);
    }
    // Matches come first, so that no id that is made up takes the place of one.
    for edit in edits.iter_mut().filter(|edit| edit.id.is_empty()) {
        require!(!edit.input.is_null(), "A case needs an `input`.");
        if let Some(id) = by_input.get_mut(&id_of_input(&edit.input)).and_then(VecDeque::pop_front) {
            id.clone_into(&mut edit.id);
            given.insert(edit.id.clone());
        }
    }
    let mut repeats: HashMap<String, u32> = HashMap::new();
    for edit in edits.iter_mut().filter(|edit| edit.id.is_empty()) {
        let hash = id_of_input(&edit.input);
        let count = repeats.entry(hash.clone()).or_default();
        while edit.id.is_empty() || named.contains(&edit.id) || given.contains(&edit.id) {
            *count += 1;
            edit.id = if *count == 1 { hash.clone() } else { format!("{hash}-{count}") };
        }
        given.insert(edit.id.clone());
    }
    Ok(given)
}

/// What turns `current` into `wanted`.
pub(super) fn differences(current: &[Case], wanted: Vec<Case>) -> Vec<CaseChange> {
    let mut others: HashMap<&str, &Case> = current.iter().map(|case| (case.id.as_str(), case)).collect();
    let mut changes = Vec::new();
    for case in wanted {
        match others.remove(case.id.as_str()) {
            Some(earlier) if *earlier == case => {}
            Some(_) => changes.push(CaseChange::Replace(case)),
            None => changes.push(CaseChange::Add(case)),
        }
    }
    changes.extend(others.into_keys().map(|id| CaseChange::Remove(id.to_owned())));
    changes
}
