//! The routes, fields and flags of a release.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::process::Command;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{release_file, release_json};
use crate::support::{BINARY, Client, output};

#[test]
fn every_released_command_has_its_flags() {
    let flags = std::fs::read(release_file("flags.json")).unwrap();
    for (command, flags) in serde_json::from_slice::<BTreeMap<String, Vec<String>>>(&flags).unwrap() {
        let help = output(Command::new(BINARY).args(command.split_whitespace()).arg("--help"));
        let words: BTreeSet<&str> = help.split([' ', ',', '\n']).collect();
        for flag in flags {
            assert!(words.contains(flag.as_str()), "`spanledger {command}` has lost {flag}");
        }
    }
}

pub async fn check_api(client: &Client, released: &Value) {
    assert_eq!(breaks(released, &client.get("/api/v1/openapi.json").await), [""; 0]);
    for (path, operations) in released["paths"].as_object().unwrap() {
        let needs_input =
            list(&operations["get"]["parameters"]).iter().any(|parameter| parameter["required"] == true);
        if operations["get"].is_object() && !path.contains('{') && !needs_input {
            let status = client.request(Method::GET, path).send().await.unwrap().status();
            assert!(status != StatusCode::NOT_FOUND && !status.is_server_error(), "{path}: {status}");
        }
    }
}

#[test]
fn the_comparison_sees_each_kind_of_break() {
    let released = release_json("openapi.json.zst");
    let edits = [
        ("/paths/~1api~1v1~1usage", json!({})),
        ("/paths/~1api~1v1~1usage/get/parameters", json!([])),
        ("/paths/~1api~1v1~1usage/get/parameters/0/required", json!(true)),
        ("/components/schemas/Totals/properties", json!({})),
        ("/components/schemas/Totals/properties/spans/type", json!("string")),
        ("/components/schemas/SpanKind/enum", json!(["model"])),
    ];
    assert_eq!(breaks(&released, &released), [""; 0]);
    for (place, value) in edits {
        let mut current = released.clone();
        *current.pointer_mut(place).expect(place) = value;
        assert!(!breaks(&released, &current).is_empty(), "{place}");
    }
}

/// A lone value counts as a list of one.
fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// What a program that was written against `released` would miss in `current`.
fn breaks(released: &Value, current: &Value) -> Vec<String> {
    let mut breaks = Vec::new();
    for (path, operations) in released["paths"].as_object().unwrap() {
        for (method, old) in operations.as_object().unwrap() {
            let new = &current["paths"][path][method];
            let compare = |old: &Value, new: &Value, is_input| {
                Comparison { released, current, is_input, under_way: HashSet::new() }.first_break(old, new)
            };
            let found = [
                new.is_null().then(|| "is gone".to_owned()),
                compare(&parameters(old), &parameters(new), true),
                compare(&bodies(&old["requestBody"]), &bodies(&new["requestBody"]), true),
                compare(&responses(old), &responses(new), false),
            ];
            breaks.extend(found.into_iter().flatten().map(|found| format!("{method} {path}: {found}")));
        }
    }
    breaks
}

fn object_schema(properties: impl Iterator<Item = (String, Value)>) -> Value {
    json!({"properties": Value::Object(properties.collect())})
}

fn parameters(operation: &Value) -> Value {
    let all = list(&operation["parameters"]);
    let mut schema = object_schema(
        all.iter().map(|one| (one["name"].as_str().unwrap().to_owned(), one["schema"].clone())),
    );
    schema["required"] =
        all.iter().filter(|one| one["required"] == true).map(|one| one["name"].clone()).collect();
    schema
}

fn bodies(message: &Value) -> Value {
    let by_type = message["content"].as_object().into_iter().flatten();
    object_schema(by_type.map(|(media_type, body)| (media_type.clone(), json!({"items": body["schema"]}))))
}

fn responses(operation: &Value) -> Value {
    let by_status = operation["responses"].as_object().into_iter().flatten();
    object_schema(by_status.map(|(status, response)| (status.clone(), bodies(response))))
}

struct Comparison<'a> {
    released: &'a Value,
    current: &'a Value,
    is_input: bool,
    /// References that are being followed, since a schema may hold itself.
    under_way: HashSet<String>,
}

impl Comparison<'_> {
    fn first_break(&mut self, old: &Value, new: &Value) -> Option<String> {
        if let Some(reference) = old["$ref"].as_str() {
            if !self.under_way.insert(reference.to_owned()) {
                return None;
            }
            let found = self.first_break(self.released.pointer(&reference[1..]).unwrap(), new);
            self.under_way.remove(reference);
            return found;
        }
        if let Some(reference) = new["$ref"].as_str() {
            return self.first_break(old, self.current.pointer(&reference[1..]).unwrap());
        }
        if old.is_null() {
            return None;
        }
        if new.is_null() {
            return Some(" is gone".to_owned());
        }
        for keyword in ["type", "enum"] {
            if let Some(lost) = list(&old[keyword]).iter().find(|value| !list(&new[keyword]).contains(value))
            {
                return Some(format!(" has lost the {keyword} {lost}"));
            }
        }
        let (fewer, more) = if self.is_input { (new, old) } else { (old, new) };
        if let Some(name) =
            list(&fewer["required"]).iter().find(|name| !list(&more["required"]).contains(name))
        {
            return Some(format!(" differs in whether {name} is required"));
        }
        for keyword in ["oneOf", "anyOf", "allOf", "items", "additionalProperties"] {
            for part in list(&old[keyword]) {
                let found: Option<Vec<String>> =
                    list(&new[keyword]).iter().map(|other| self.first_break(part, other)).collect();
                if let Some(found) = found {
                    return Some(format!(".{keyword}{}", found.join(", or")));
                }
            }
        }
        for (name, property) in old["properties"].as_object().into_iter().flatten() {
            if let Some(found) = self.first_break(property, &new["properties"][name]) {
                return Some(format!(".{name}{found}"));
            }
        }
        None
    }
}
