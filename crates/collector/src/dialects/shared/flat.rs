//! Lists that were flattened into keys such as `prefix.12.name`.

use std::borrow::Cow;

use spanledger_model::Value;

use super::attributes::number;
use super::{AttributeIndex, json_text};

/// The fields of one element.
pub(crate) struct Flat<'a>(Vec<(&'a str, &'a Value)>);

impl<'a> Flat<'a> {
    /// In the order of their indexes as numbers. Gaps are left out.
    pub fn list(attributes: &AttributeIndex<'a>, prefix: &str) -> Vec<Self> {
        Self::group(attributes.under(prefix))
    }

    pub fn sublist(&self, prefix: &str) -> Vec<Self> {
        Self::group(self.0.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, *value))))
    }

    fn group(fields: impl Iterator<Item = (&'a str, &'a Value)>) -> Vec<Self> {
        let indexed = fields.filter_map(|(key, value)| {
            let (index, field) = key.split_once('.').unwrap_or((key, ""));
            Some((index.parse::<u64>().ok()?, field, value))
        });
        let mut indexed: Vec<_> = indexed.collect();
        indexed.sort_by_key(|(index, _, _)| *index);
        let elements = indexed.chunk_by(|first, second| first.0 == second.0);
        elements
            .map(|fields| Self(fields.iter().map(|(_, field, value)| (*field, *value)).collect()))
            .collect()
    }

    fn value(&self, field: &str) -> Option<&'a Value> {
        self.0.iter().find(|(name, _)| *name == field).map(|(_, value)| *value)
    }

    /// The first of `fields` that holds anything, with a structured value as JSON text.
    pub fn text(&self, fields: &[&str]) -> Option<Cow<'a, str>> {
        fields.iter().find_map(|field| json_text(self.value(field)?).filter(|text| !text.is_empty()))
    }

    pub fn number(&self, field: &str) -> Option<f64> {
        number(self.value(field)?)
    }
}
