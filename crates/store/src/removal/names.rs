//! The ids that an erasure takes away, and the stored filters that hold them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::filter::{Field, Term, Test};
use spanledger_model::{Filter, Project};

use crate::{Removal, Result};

/// A document, its `definition`, or each of its items keeps its filter under one of these keys.
const FILTER_KEYS: [&str; 2] = ["filter", "q"];
const PLACEHOLDER: &str = "erased";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ErasedNames {
    pub user: Option<String>,
    pub sessions: BTreeSet<String>,
}

impl ErasedNames {
    pub fn has(&self, id: &str) -> bool {
        self.user.as_deref() == Some(id) || self.sessions.contains(id)
    }

    pub fn named_in<'f>(&self, filter: &'f Filter) -> Vec<&'f str> {
        let value = |term: &'f Term| match term {
            Term::Match(Field::User | Field::Session, pattern) | Term::Search(pattern) => pattern.literal(),
            Term::Attribute(key, Test::Match(pattern)) if key.contains("user") => pattern.literal(),
            _ => None,
        };
        filter.terms().into_iter().filter_map(value).filter(|id| self.has(id)).collect()
    }

    /// `None` if it names none of them.
    fn taken_out_of(&self, filter: &Filter) -> Option<Filter> {
        let (named, text) = (self.named_in(filter), filter.as_str());
        let spellings = named.iter().flat_map(|id| [Filter::quote(id), id.to_string()]);
        // The same letters may stand within another word, so the filter is read again.
        let shorter = spellings.collect::<Vec<_>>().iter().find_map(|spelling| {
            text.match_indices(spelling).find_map(|(start, _)| {
                let other = format!("{}{PLACEHOLDER}{}", &text[..start], &text[start + spelling.len()..]);
                other.parse::<Filter>().ok().filter(|other| self.named_in(other).len() < named.len())
            })
        })?;
        Some(self.taken_out_of(&shorter).unwrap_or(shorter))
    }

    /// Whether it changed anything.
    fn take_out(&self, document: &mut Value) -> bool {
        let items = match document {
            Value::Array(items) => &mut items[..],
            other => std::slice::from_mut(other),
        };
        let mut is_changed = false;
        for (key, value) in items.iter_mut().filter_map(Value::as_object_mut).flatten() {
            is_changed |= key == "definition" && self.take_out(value);
            let filter = value.as_str().filter(|_| FILTER_KEYS.contains(&key.as_str()));
            if let Some(filter) = filter.and_then(|text| self.taken_out_of(&text.parse().ok()?)) {
                (*value, is_changed) = (filter.as_str().into(), true);
            }
        }
        is_changed
    }
}

impl Removal {
    /// Those of alerts, rules, budgets and saved views. Returns whether any named an erased id.
    pub async fn rewrite_filters(&self, project: &Project, names: &ErasedNames) -> Result<bool> {
        let mut is_changed = false;
        for collection in self.documents.collections_with_keys(project, &FILTER_KEYS).await? {
            for mut document in self.documents.list::<Value>(&collection, Some(project)).await? {
                if names.take_out(&mut document.value) {
                    self.documents.put(&collection, Some(project), &document.key, &document.value).await?;
                    is_changed = true;
                }
            }
        }
        Ok(is_changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_terms_that_name_an_erased_id_change() {
        let names = ErasedNames { user: Some("al".into()), sessions: ["chat \"1\"".to_owned()].into() };
        let rewritten = |text: &str| names.taken_out_of(&text.parse().unwrap()).map(String::from);
        assert_eq!(rewritten("user:alice model:al"), None);
        assert_eq!(
            rewritten(r#"tool:calc (user:alice OR -user:"al" OR al) session:"chat \"1\"" attr.user.id:al"#)
                .unwrap(),
            r#"tool:calc (user:alice OR -user:"erased" OR erased) session:erased attr.user.id:erased"#
        );
    }
}
