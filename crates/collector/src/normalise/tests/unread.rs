//! What looks like a model call and cannot be read is said, and nothing else is.

use serde_json::{Value, json};
use spanledger_model::Notice;

use super::build::*;

const MESSAGES: &str = r#"[{"role":"user","content":"Hello there"}]"#;

fn unread_keys(raws: impl IntoIterator<Item = Raw>) -> Vec<String> {
    let outcome = run(raws);
    outcome.ledgers[0].trace.libraries.iter().flat_map(|library| library.unread_keys.clone()).collect()
}

#[test]
fn a_model_name_token_counts_or_messages_under_any_key_are_noticed() {
    for (key, value) in [
        ("acme.llm.modelName", json!("claude-haiku-4-5")),
        ("acme.tokens.in", json!(1200)),
        ("promptTokens", json!("1200")),
        ("acme.result", json!(r#"{"meta":{"usage":{"prompt_tokens":12}}}"#)),
        ("acme.conversation", json!(MESSAGES)),
        ("acme.messages.0.content", json!("Hello there")),
    ] {
        assert_eq!(unread_keys([span(1, json!({key: value}))]), [key]);
    }
}

#[test]
fn other_spans_are_not() {
    let ordinary = json!({"device.model": "Pixel 9", "auth.token": "abc", "max_output_tokens": 100, "db.rows": "[{\"id\":1}]"});
    assert!(unread_keys([span(1, ordinary)]).is_empty());
    let alike = json!({"db.query.parameter.0": MESSAGES, "ratelimit.tokens_used": 5, "app.user.preferred_model": "gpt-4o",
        "device.model.name": "Nova-9", "http.request.body": MESSAGES});
    let mut served = span(1, alike);
    served.0.kind = 2;
    assert_eq!(unread_keys([served]), [""; 0]);
    let wrapper = json!({"model": "gpt-4o", "total_tokens": 110});
    assert!(unread_keys([span(1, wrapper.clone()), billed(2, 100).under(1)]).is_empty());
    assert!(unread_keys([span(1, json!({"model": "gpt-4o"})), billed(2, 100)]).is_empty());
    assert_eq!(unread_keys([span(1, wrapper), billed(2, 100)]), ["model", "total_tokens"]);
}

#[test]
fn content_is_said_to_be_off_only_where_it_is() {
    let notices = |fields: Value| run([chat(1, fields)]).only_call().clone();
    let unread = notices(json!({"acme.chat": MESSAGES, "acme.tokens_in": 5}));
    assert_eq!(unread.notices, [Notice::ContentNotRead, Notice::UsageNotRead]);
    assert_eq!(unread.unread_keys, ["acme.tokens_in", "acme.chat"]);
    let off = notices(json!({"g.input.messages": r#"[{"role":"user","parts":[{"type":"text"}]}]"#}));
    assert_eq!(off.notices, [Notice::ContentNotCaptured, Notice::UsageMissing]);
}
