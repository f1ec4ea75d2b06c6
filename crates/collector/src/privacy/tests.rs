use std::sync::Arc;

use serde_json::json;
use spanledger_ledger::count_tokens;
use spanledger_model::{Batch, Project, RawEvent, RawLink, RawSource, RawSpan, Value};

use super::detect::MARKER;
use super::*;
use crate::{TokenCache, normalise};

fn redactor(salt: &str) -> Redactor {
    let config =
        json!({"email": true, "phone": true, "card": true, "custom": {"order": "ORD-\\d+"}, "salt": salt});
    Redactor::new(&serde_json::from_value(config).unwrap())
}

fn redact_in(redactor: &Redactor, project: &str, text: &str) -> String {
    let mut spans = [RawSpan { name: text.into(), ..RawSpan::default() }];
    redactor.redact(&project.parse().unwrap(), &mut spans);
    std::mem::take(&mut spans[0].name)
}

/// Shortens each marker to `<kind>`.
fn kinds(text: &str) -> String {
    MARKER
        .replace_all(text, |found: &regex::Captures| format!("<{}>", &found[0][10..found[0].len() - 8]))
        .into()
}

fn key() -> String {
    format!("sk-ant-api03-{}", "a1B2c3".repeat(6))
}

fn private_key() -> String {
    let lines = "MIIEvQIBADANBgkq/kiG9w0BAQEFAASC\n".repeat(20);
    format!("-----BEGIN {0}-----\n{lines}-----END {0}-----", "PRIVATE KEY")
}

fn chat(prompt: &str) -> RawSpan {
    let messages = json!([{"role": "user", "parts": [{"type": "text", "content": prompt}]}]).to_string();
    let attributes = [("gen_ai.operation.name", "chat"), ("gen_ai.input.messages", &messages)];
    let attributes = attributes.map(|(key, text)| (key.into(), Value::String(text.into()))).into();
    RawSpan { attributes, ..RawSpan::default() }
}

fn batch_of(spans: Vec<RawSpan>) -> Batch {
    normalise(Project::default(), spans, &TokenCache::default())
}

#[test]
fn each_kind_is_found_and_look_alikes_are_left() {
    let redactor = redactor("salt");
    let check = |text: &str, expected: &str| assert_eq!(kinds(&redact_in(&redactor, "p", text)), expected);
    check("写信给josé.o+x@mail.example.co.uk。", "写信给<email>。");
    check(r"a:\nann@example.com", r"a:\n<email>");
    check("4111 1111 1111 1111, 378282246310005 for ORD-77.", "<card>, <card> for <custom_order>.");
    for phone in ["+44 20 7946 0958", "+14155550132", "(415) 555-0132", "020 7946 0958", "13800138000"] {
        check(&format!("电话{phone}."), "电话<phone>.");
    }
    for text in [
        "4111 1111 1111 1112 fails Luhn, 0.4111111111111111 is a score, and 1790000000000000001 a time",
        "2026-03-01 10:02:11 +0200, 192.168.100.200, react@18.2.0, 1 234 567 tokens, id a4111111111111111",
    ] {
        check(text, text);
    }
}

#[test]
fn by_default_only_secrets_go() {
    let redacted =
        redact_in(&Redactor::new(&RedactionConfig::default()), "p", &format!("a@example.com {}", key()));
    assert_eq!(kinds(&redacted), "a@example.com <anthropic_key>");
}

#[test]
fn markers_follow_the_value_the_project_and_for_guessable_values_the_salt() {
    let marker = |salt, project, text: &str| redact_in(&redactor(salt), project, text);
    let first = marker("salt", "p", "a@example.com");
    assert_eq!(first, marker("salt", "p", "a@example.com"));
    assert_ne!(first, marker("salt", "p", "b@example.com"));
    assert_ne!(first, marker("salt", "q", "a@example.com"));
    assert_ne!(first, marker("pepper", "p", "a@example.com"));
    assert_eq!(marker("salt", "p", &key()), marker("pepper", "p", &key()));
}

#[test]
fn json_stays_valid_at_every_layer_and_escapes_hide_nothing() {
    let redactor = redactor("salt");
    let redact = |text: &str| redact_in(&redactor, "p", text);
    let document = |pem: &str, card: serde_json::Value| {
        let arguments = json!({"pem": format!("x\n{pem}\n"), "card": card}).to_string();
        json!([{"arguments": arguments, "n": 1.5}]).to_string()
    };
    let expected = document(&redact(&private_key()), redact("4111111111111111").into());
    assert_eq!(redact(&document(&private_key(), json!(4111111111111111_u64))), expected);
    for (text, expected) in [
        (format!(r#"{{"a": "\u5bc6{}"}}"#, key()), r#"{"a": "密<anthropic_key>"}"#),
        (
            format!(r#"{{"SecretAccessKey":"{}"}}"#, "wJal".repeat(10)),
            r#"{"SecretAccessKey":"<aws_secret_key>"}"#,
        ),
        (format!(r#"[{{"cut": "short {}"#, key()), r#"[{"cut": "short <anthropic_key>"#),
        (format!(r#"{{"a":1}} then "{}""#, key()), r#"{"a":1} then "<anthropic_key>""#),
        (format!(r#"{{"a": Key({})}}"#, key()), r#"{"a": Key(<anthropic_key>)}"#),
        ("[4111111111111111, true]".into(), r#"["<card>", true]"#),
    ] {
        assert_eq!(kinds(&redact(&text)), expected);
    }
}

#[test]
fn no_place_in_a_span_keeps_a_secret() {
    let attributes = vec![
        (key(), Value::Array(vec![Value::Map(vec![("k".into(), Value::String(key()))])])),
        ("card".into(), Value::Int(4111111111111111)),
    ];
    let source = RawSource { resource: attributes.clone(), scope_name: key(), ..RawSource::default() };
    let mut spans = [RawSpan {
        source: Arc::new(source),
        name: key(),
        status_message: key(),
        events: vec![RawEvent { name: key(), attributes: attributes.clone(), ..RawEvent::default() }],
        links: vec![RawLink { trace_state: key(), attributes: attributes.clone(), ..RawLink::default() }],
        log_body: Some(Value::Bytes(key().into())),
        attributes,
        ..RawSpan::default()
    }];
    assert_eq!(redactor("salt").redact(&Project::default(), &mut spans).distinct_values(), 2);
    let shown = format!("{spans:?}");
    assert!(!shown.contains("sk-ant") && !shown.contains("41111111"), "{shown}");
    assert!(matches!(&spans[0].log_body, Some(Value::Bytes(bytes)) if bytes.starts_with(b"[REDACTED:")));
}

#[test]
fn any_text_is_redacted_once_and_valid_json_stays_valid() {
    let pieces = [
        "{",
        "}",
        "[",
        "]",
        "\"",
        "\\",
        ":",
        ",",
        " ",
        "é",
        "\n",
        "a@example.com ",
        "4111111111111111 ",
        "7",
    ];
    let config = json!({"email": true, "card": true, "custom": {"loose": "[0-9a-f]{6}|\",|x*"}});
    let redactor = Redactor::new(&serde_json::from_value(config).unwrap());
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..3_000 {
        let text: String = (0..random.u8(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert!(!redact_in(&redactor, "p", &format!("[\"{text}")).contains("a@example"), "{text}");
        let once = redact_in(&redactor, "p", &json!({"k": [text, 1]}).to_string());
        assert!(serde_json::from_str::<serde_json::Value>(&once).is_ok(), "{once}");
        let markers = MARKER.find_iter(&once).map(|found| found.as_str()).collect::<String>();
        assert_eq!(redact_in(&redactor, "p", &markers), markers);
    }
}

#[test]
fn a_megabyte_of_one_character_is_left_alone() {
    let redactor = redactor("salt");
    for character in ["a", "4", "[", "\"", "\\", "@"] {
        let text = character.repeat(1 << 20);
        assert!(redact_in(&redactor, "p", &text) == text);
    }
}

#[test]
fn a_redacted_prompt_keeps_its_token_count() {
    let prompt = format!("Is this key valid?\n{}\nThanks", private_key());
    let mut spans = vec![chat(&prompt)];
    let redactions = redactor("salt").redact(&Project::default(), &mut spans);
    let mut batch = batch_of(spans);
    assert!(batch.records[0].span.prompt[0].text.tokens < 30);
    redactions.restore_token_counts(&mut batch);
    assert!(batch.records[0].span.prompt[0].text.tokens.abs_diff(count_tokens(&prompt)) <= 2);
}

#[test]
fn without_content_only_labels_and_measures_remain() {
    let mut span = chat("hunter2");
    let kept = [("tenant", "acme"), ("gen_ai.agent.name", "Support bot"), ("metadata.plan", "pro")];
    let dropped = [
        ("input.value", "hunter2!"),
        ("note", "say hunter2"),
        ("x", "hunter2"),
        ("tool.args.name", "hunter2?"),
    ];
    span.attributes.extend(
        kept.iter().chain(&dropped).map(|(key, text)| ((*key).into(), Value::String((*text).into()))),
    );
    span.attributes.push(("gen_ai.usage.input_tokens".into(), Value::Int(9)));
    (span.status_code, span.status_message) = (2, "cannot parse hunter2".into());
    let mut batch = batch_of(vec![span]);
    let prompt = batch.records[0].span.prompt.clone();
    strip_content(&mut batch);
    assert!(!format!("{batch:?}").contains("hunter2"), "{batch:?}");
    assert_eq!((prompt.len(), &batch.records[0].span.prompt), (1, &prompt));
    assert_eq!(batch.records[0].raw.attributes.len(), kept.len() + 2);
}

#[test]
fn a_bad_pattern_or_name_is_a_configuration_error() {
    for (custom, cause) in [(json!({"a": "("}), "unclosed group"), (json!({"A b": "x"}), "lower-case")] {
        let error = serde_json::from_value::<RedactionConfig>(json!({"custom": custom})).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
