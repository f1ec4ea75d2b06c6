//! Messages in each format, and content that is odd, cut or missing.

use serde_json::json;
use spanledger_model::{Notice, SegmentKind};

use super::build::{Raw, billed, chat, log, run, span};
use super::settle;

fn prompt_of(raws: impl IntoIterator<Item = Raw>) -> Vec<String> {
    let outcome = run(raws);
    outcome.show(&outcome.only_call().prompt)
}

#[test]
fn every_providers_request_gives_the_same_prompt() {
    let schema = json!({"type": "object"});
    let arguments = json!({"city": "東京"});
    let requests = [
        json!({"tools": [{"type": "function", "function": {"name": "weather", "parameters": schema}}], "messages": [
            {"role": "developer", "content": " Be brief.\n"},
            {"role": "user", "content": [{"type": "text", "text": "Rain?"}]},
            {"role": "assistant", "content": null, "tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": arguments.to_string()}}]},
            {"role": "tool", "tool_call_id": "c", "content": "Dry"}]}),
        json!({"tools": [{"type": "function", "name": "weather", "parameters": schema}], "instructions": " Be brief.\n", "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "fc", "call_id": "c", "name": "weather", "arguments": arguments.to_string()},
            {"type": "function_call_output", "call_id": "c", "output": "Dry"}]}),
        json!({"tools": [{"name": "weather", "input_schema": schema}], "system": [{"type": "text", "text": " Be brief.\n"}], "messages": [
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "Dry"}]}]}]}),
        json!({"tools": [{"functionDeclarations": [{"name": "weather", "parameters": schema}]}], "systemInstruction": {"parts": [{"text": " Be brief.\n"}]}, "contents": [
            {"role": "user", "parts": [{"text": "Rain?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": arguments}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"result": "Dry"}}}]}]}),
        json!({"toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": schema}}}]}, "system": [{"text": " Be brief.\n"}], "messages": [
            {"role": "user", "content": [{"text": "Rain?"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "weather", "input": arguments}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "Dry"}]}}]}]}),
    ];
    let expected = [
        r#"system tool_definition weather: {"name":"weather","parameters":{"type":"object"}}"#,
        "system text:  Be brief.\n",
        "user text: Rain?",
        r#"assistant tool_call weather: {"city":"東京"}"#,
        "tool tool_result weather: Dry",
    ];
    for request in requests {
        let pretty = serde_json::to_string_pretty(&request).unwrap().replace("東京", r"\u6771\u4eac");
        for text in [request.to_string(), pretty] {
            assert_eq!(prompt_of([chat(1, json!({"g.prompt": text}))]), expected, "{text}");
        }
    }
}

#[test]
fn media_are_blocks_of_their_own_and_never_tokenised() {
    let data = "QUJD".repeat(50_000);
    let messages = json!([{"role": "user", "parts": [
        {"type": "text", "content": "Look"},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": data},
        {"type": "image_url", "image_url": {"url": format!("data:image/jpeg;base64,{}", "not base64! ".repeat(9000))}},
        {"type": "uri", "modality": "image", "uri": "https://example.com/a.png"}
    ]}]);
    let outcome = run([billed(1, 120).with(json!({"g.input.messages": messages.to_string()}))]);
    let call = outcome.only_call();
    let starts: Vec<String> =
        outcome.show(&call.prompt).iter().map(|line| line.chars().take(48).collect()).collect();
    let expected = [
        "user text: Look",
        "user media image/png: data:image/png;base64,QUJD",
        "user media image/jpeg: data:image/jpeg;base64,no",
        "user media: https://example.com/a.png",
    ];
    assert_eq!(starts, expected);
    assert_eq!(
        (call.usage.input_tokens, call.prompt[1].text.tokens, call.prompt[2].text.tokens),
        (Some(120), 0, 0)
    );
}

#[test]
fn broken_json_gives_what_it_has() {
    let lone = r#"[{"role":"user","parts":[{"type":"text","content":"cut \ud83d"}]}]"#;
    assert_eq!(prompt_of([chat(1, json!({"g.input.messages": lone}))]), ["user text: cut \u{fffd}"]);
    let outcome = run([chat(
        1,
        json!({"g.input.messages": r#"[{"role":"system","content":"Hi"},{"role":"user","content":"Where is m"#}),
    )]);
    assert_eq!(outcome.show(&outcome.only_call().prompt), ["system text: Hi", "user text: Where is m"]);
    assert!(outcome.only_call().notices.contains(&Notice::ContentCut));
}

#[test]
fn a_steps_input_is_decoded_and_its_state_is_not_stored_again() {
    let input_of = |text: String| {
        let outcome = run([span(1, json!({"input.value": text}))]);
        outcome.spans[0].input.map(|input| outcome.text(input).to_owned())
    };
    assert_eq!(input_of(r#"{"q":"\u6771\u4eac"}"#.into()).as_deref(), Some(r#"{"q":"東京"}"#));
    assert_eq!(input_of("[1] is a note".into()).as_deref(), Some("[1] is a note"));
    let history = json!({"messages": [["user", "First"], {"role": "user", "content": "Last"}, {"role": "assistant", "content": "Yes"}]});
    assert_eq!(input_of(history.to_string()).as_deref(), Some("Last"));
    assert_eq!(input_of(json!({"state": "x".repeat(5000)}).to_string()), None);
}

#[test]
fn at_the_attribute_limit_usage_is_unknown_and_indexes_sort_as_numbers() {
    let mut raw = span(1, json!({}));
    for index in (0..64).rev() {
        let key = |field| format!("llm.input_messages.{index}.message.{field}");
        raw = raw.with(json!({key("role"): "user", key("content"): index.to_string()}));
    }
    raw.0.dropped_attributes = 12;
    let outcome = run([raw]);
    let call = outcome.only_call();
    assert_eq!(
        outcome.show(&call.prompt),
        (0..64).map(|index| format!("user text: {index}")).collect::<Vec<_>>()
    );
    assert!(!call.usage.is_known() && call.notices.contains(&Notice::AttributesDropped));
}

#[test]
fn messages_without_text_count_as_not_captured() {
    let hollow = json!([{"role": "user", "parts": [{"type": "text"}]}, {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "t"}]}]);
    let outcome = run([billed(1, 100).with(json!({"g.input.messages": hollow.to_string()}))]);
    assert_eq!(
        (outcome.only_call().prompt.len(), &outcome.only_call().notices[..]),
        (0, &[Notice::ContentNotCaptured][..])
    );
}

#[test]
fn message_records_keep_their_order_and_their_repeats_through_a_resend() {
    let message = |role: &str, text: &str| {
        log(100, &format!("gen_ai.{role}.message"), json!({})).pointing_at(1).body(json!({"content": text})).0
    };
    let records = vec![
        message("system", "Rules"),
        message("user", "Go"),
        message("assistant", "Ok"),
        message("user", "Go"),
    ];
    let outcome = settle([records.clone(), vec![billed(1, 100).0], records]);
    let expected = ["system text: Rules", "user text: Go", "assistant text: Ok", "user text: Go"];
    assert_eq!(
        (outcome.show(&outcome.only_call().prompt), outcome.totals().spans),
        (expected.map(String::from).to_vec(), 1)
    );
}

#[test]
fn a_details_record_is_a_call_only_where_no_span_describes_it() {
    let details = log(
        120,
        "gen_ai.client.inference.operation.details",
        json!({"u.input_tokens": 100, "u.output_tokens": 10}),
    );
    assert_eq!(run([details.clone()]).bill(), (1, 100));
    assert_eq!(run([span(1, json!({})), details.clone().pointing_at(1)]).bill(), (1, 100));
    assert_eq!(
        run([span(1, json!({})), billed(2, 100).under(1), details.clone().pointing_at(1)]).bill(),
        (1, 100)
    );
    assert_eq!(run([chat(1, json!({})), details.pointing_at(1)]).bill(), (1, 100));
    assert!(run([log(0, "", json!({})).pointing_at(1).body(json!("Server started"))]).spans.is_empty());
}

#[test]
fn a_bad_segment_label_costs_that_label_alone() {
    let labels = json!([{"kind": "memory", "label": "profile", "text": "Likes tea"}, {"kind": "nonsense", "tokens": 1}, {"kind": "skills"}, {"kind": "examples", "message": 2}]);
    let outcome = run([span(1, json!({"spanledger.segments": labels.to_string()}))]);
    let [memory, examples] = &outcome.spans[0].segment_labels[..] else { panic!("two labels") };
    assert_eq!((memory.kind, outcome.text(memory.text.unwrap())), (SegmentKind::Memory, "Likes tea"));
    assert_eq!((examples.kind, examples.message), (SegmentKind::Examples, Some(2)));
}
