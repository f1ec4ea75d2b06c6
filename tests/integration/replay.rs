//! The JSON behind the replay, trace and compare pages.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::{Client, chat, project, span, trace_id};

fn text(role: &str, content: &str) -> Value {
    json!({"role": role, "parts": [{"type": "text", "content": content}]})
}

fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// Two calls around a tool that has no span of its own.
async fn tool_round_trip() -> Client {
    let call = json!({"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Oslo"}});
    let asked = json!({"role": "assistant", "parts": [call]});
    let result =
        json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Sleet"}]});
    let step = |id, prompt: Value, reply: Value| {
        let step = chat(1, id, "gpt-4o", 100, 10).with("session.id", "s");
        step.with("gen_ai.input.messages", prompt).with("gen_ai.output.messages", json!([reply]))
    };
    let question = text("user", "Weather?");
    let first = step(1, json!([question]), asked.clone());
    let second = step(2, json!([question, asked, result]), text("assistant", "Take a coat."));
    let client = project();
    client.send(&[first, second]).await;
    client
}

#[tokio::test]
async fn the_transcript_joins_a_tool_request_with_its_result() {
    let client = tool_round_trip().await;
    let entries = &client.get("/api/v1/sessions/s/transcript").await["entries"];
    assert_eq!(each(entries, "/type"), json!(["turn", "message", "call", "tool", "call"]));
    assert_eq!(entries[3]["tool"]["result"]["end"], "Sleet".len());

    let tools = &client.get("/api/v1/sessions/s/tool-calls").await["items"];
    assert_eq!(each(tools, "/arguments/text"), json!([r#"{"city":"Oslo"}"#]));
    let search = client.get("/api/v1/sessions/s/search?find=sleet").await;
    assert_eq!(search["carried_by"], json!([{"first": 2, "last": 2}]));
}

#[tokio::test]
async fn a_call_is_served_by_segment_and_as_changes() {
    let client = tool_round_trip().await;
    let path = format!("/api/v1/traces/{}/calls/{:016x}", trace_id(1), 2);
    let call = client.get(&path).await;
    assert_eq!(each(&call["prompt"], "/segment"), json!(["user_input", "history", "tool_results"]));
    assert_eq!(each(&call["reply"], "/content/text"), json!(["Take a coat."]));
    let changes = client.get(&format!("{path}/changes")).await;
    assert_eq!(each(&changes["changes"], "/change"), json!(["unchanged", "added", "added"]));
}

#[tokio::test]
async fn a_text_is_served_only_to_its_project() {
    let client = tool_round_trip().await;
    let entries = &client.get("/api/v1/sessions/s/transcript").await["entries"];
    let path = format!("/api/v1/texts/{}", entries[1]["part"]["content"]["hash"].as_str().unwrap());
    assert_eq!(client.request(Method::GET, &path).send().await.unwrap().text().await.unwrap(), "Weather?");
    assert_eq!(project().request(Method::GET, &path).send().await.unwrap().status(), StatusCode::NOT_FOUND);
}

#[tokio::test]
async fn a_call_with_two_spans_counts_once_in_the_tree() {
    let client = project();
    let twin = |id| chat(1, id, "gpt-4o", 100, 10).under(id - 1).at(2_000, 500);
    client.send(&[span(1, 1).with("note", "kept"), twin(2), twin(3)]).await;
    let path = format!("/api/v1/traces/{}", trace_id(1));
    let rows = &client.get(&format!("{path}/tree")).await["rows"];
    assert_eq!((each(rows, "/depth"), each(rows, "/tokens")), (json!([0, 1, 2]), json!([110, 110, 110])));
    let root = client.get(&format!("{path}/spans/{:016x}", 1)).await;
    assert_eq!(root["attributes"], json!([{"key": "note", "value": "kept"}]));
}
