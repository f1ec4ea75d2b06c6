//! JSON as a tree that folds.

use leptos::prelude::*;
use serde_json::Value;
use spanledger_model::long_numbers::{self, written};

use crate::format;
use crate::widgets::{div, span};

const OPEN_DEPTH: usize = 2;
const OPEN_LENGTH: usize = 12;
/// Anything deeper is written as text, which bounds the recursion.
const MAX_DEPTH: usize = 24;

/// `None` also where a key is repeated, since parsing keeps only its last value.
fn parse(text: &str) -> Option<Value> {
    let value: Value = serde_json::from_str(&long_numbers::mark_all(text)).ok()?;
    (value.to_string().matches(':').count() >= text.matches(':').count()).then_some(value)
}

/// `None` unless the text is an object or an array with something in it.
pub(super) fn tree(text: &str) -> Option<AnyView> {
    let value = parse(text)?;
    (!members(&value).is_empty()).then(|| div("json", [node(None, &value, "", 0)]))
}

fn members(value: &Value) -> Vec<(Option<&str>, &Value)> {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (Some(key.as_str()), value)).collect(),
        Value::Array(items) => items.iter().map(|item| (None, item)).collect(),
        _ => Vec::new(),
    }
}

fn string_of(value: &Value) -> Option<&str> {
    value.as_str().filter(|_| long_numbers::digits(value).is_none())
}

/// It has JSON's own punctuation, so that what is copied from it can be searched for.
fn node(key: Option<&str>, value: &Value, comma: &'static str, depth: usize) -> AnyView {
    let (key, members) = (key.map(|key| span("json-key", format!("\"{key}\": "))), members(value));
    if members.is_empty() || depth >= MAX_DEPTH {
        let text = string_of(value)
            .map_or_else(|| span("json-literal", written(value)), |text| span("", format!("\"{text}\"")));
        return view! { <div class="json-leaf">{key}{text}{(!comma.is_empty()).then_some(comma)}</div> }
            .into_any();
    }
    let (open, close, one, many) =
        if value.is_array() { ("[", "]", "item", "items") } else { ("{", "}", "field", "fields") };
    let size = format!("{} {close}{comma}", format::plural(members.len() as u64, one, many));
    let (is_open, last) =
        (depth == 0 || (depth <= OPEN_DEPTH && members.len() <= OPEN_LENGTH), members.len() - 1);
    let child =
        |(position, (key, value))| node(key, value, if position < last { "," } else { "" }, depth + 1);
    let children = div("json-children", members.into_iter().enumerate().map(child));
    view! { <details open=is_open><summary data-size=size>{key}{open}</summary>{children}{format!("{close}{comma}")}</details> }
        .into_any()
}

/// An object without its punctuation: `path: src/main.rs, line: 4`.
pub(super) fn one_line(text: &str) -> Option<String> {
    let Value::Object(fields) = parse(text)? else { return None };
    let field = |(key, value): (&String, &Value)| {
        format!("{key}: {}", string_of(value).map_or_else(|| written(value), str::to_owned))
    };
    Some(fields.iter().map(field).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_key_is_left_as_text() {
        let json = r#"{"k":1,"k":2}"#;
        assert!(one_line(json).is_none() && tree(json).is_none());
    }

    #[test]
    fn numbers_keep_their_digits() {
        let json = r#"{"id":23456789012345678901,"more":[1.50,1e3]}"#;
        assert_eq!(one_line(json).unwrap(), "id: 23456789012345678901, more: [1.50,1e3]");
        let html = tree(json).unwrap().to_html();
        assert!(
            [">23456789012345678901<", ">1.50<", ">1e3<"].iter().all(|number| html.contains(number)),
            "{html}"
        );
    }
}
