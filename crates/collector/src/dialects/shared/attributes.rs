//! A span's attributes, indexed once. A value of the wrong type reads as absent.

use std::borrow::Cow;

use foldhash::HashMap;
use spanledger_model::{Attributes, Value};

use super::{Json, label};

pub(crate) struct AttributeIndex<'a> {
    all: &'a Attributes,
    by_key: HashMap<&'a str, &'a Value>,
    /// The distinct first words of the dotted keys, such as `gen_ai`.
    families: foldhash::HashSet<&'a str>,
}

impl<'a> AttributeIndex<'a> {
    /// Of a key that repeats, the last value counts.
    pub fn new(all: &'a Attributes) -> Self {
        let mut by_key = HashMap::with_capacity_and_hasher(all.len(), Default::default());
        let mut families = foldhash::HashSet::default();
        let mut previous = "";
        for (key, value) in all.iter().filter(|(_, value)| *value != Value::Empty) {
            by_key.insert(key.as_str(), value);
            if let Some((family, _)) = key.split_once('.').filter(|(family, _)| *family != previous) {
                families.insert(family);
                previous = family;
            }
        }
        Self { all, by_key, families }
    }

    pub fn has_family(&self, family: &str) -> bool {
        self.families.contains(family)
    }

    pub fn has(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    pub fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.has(key))
    }

    pub fn value(&self, key: &str) -> Option<&'a Value> {
        self.by_key.get(key).copied()
    }

    pub fn str(&self, key: &str) -> Option<&'a str> {
        self.value(key)?.as_str().filter(|text| !text.is_empty())
    }

    /// The first of `keys` that holds a name or an id.
    pub fn label(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| label(&scalar_text(self.value(key)?)?))
    }

    /// The first of `keys` that holds anything, with a structured value as JSON text.
    pub fn text(&self, keys: &[&str]) -> Option<Cow<'a, str>> {
        keys.iter().find_map(|key| json_text(self.value(key)?).filter(|text| !text.is_empty()))
    }

    /// The first of `keys` that holds a finite number, also as text.
    pub fn number(&self, keys: &[&str]) -> Option<f64> {
        keys.iter().find_map(|key| number(self.value(key)?))
    }

    pub fn flag(&self, keys: &[&str]) -> Option<bool> {
        keys.iter().find_map(|key| match self.value(key)? {
            Value::Bool(flag) => Some(*flag),
            Value::String(text) => text.to_ascii_lowercase().parse().ok(),
            _ => None,
        })
    }

    /// The first element of a list, which may be JSON text or a lone string.
    pub fn first_of_list(&self, key: &str) -> Option<Cow<'a, str>> {
        match self.value(key)? {
            Value::Array(items) => items.first()?.as_str().map(Cow::Borrowed),
            Value::String(text) => {
                Json::container(text).map_or(Some(text.into()), |list| list.first()?.string())
            }
            _ => None,
        }
    }

    /// The attributes whose keys begin with `prefix`, without it.
    pub fn under<'p>(&self, prefix: &'p str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a, 'p> {
        let family = prefix.split_once('.').map(|(family, _)| family);
        let candidates =
            if family.is_none_or(|family| self.has_family(family)) { &self.all[..] } else { &[] };
        candidates.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }
}

pub(crate) fn number(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Int(number) => *number as f64,
        Value::Double(number) => *number,
        Value::String(text) => text.trim().parse().ok()?,
        _ => return None,
    };
    number.is_finite().then_some(number)
}

pub(crate) fn scalar_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Bool(flag) => Some(flag.to_string().into()),
        Value::Int(number) => Some(number.to_string().into()),
        Value::Double(number) if number.is_finite() => Some(number.to_string().into()),
        _ => None,
    }
}

/// A string as it is, and a structured value as JSON text.
pub(crate) fn json_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::Array(_) | Value::Map(_) => Some(value.to_json().to_string().into()),
        Value::Bytes(bytes) => std::str::from_utf8(bytes).ok().map(Cow::Borrowed),
        scalar => scalar_text(scalar),
    }
}
