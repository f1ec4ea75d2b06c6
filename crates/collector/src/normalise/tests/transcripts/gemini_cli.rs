use serde_json::{Value, json};

use super::super::build::at;
use super::import;

fn header() -> Value {
    json!({"sessionId": "s1", "projectHash": "abc", "startTime": at(0)})
}

fn user(second: i64, text: &str) -> Value {
    json!({"id": format!("m{second}"), "timestamp": at(second * 1000), "type": "user", "content": text})
}

fn reply(second: i64, text: &str) -> Value {
    let tokens = json!({"input": 100, "output": 5, "cached": 0, "thoughts": 20, "tool": 10, "total": 135});
    json!({"id": format!("m{second}"), "timestamp": at(second * 1000), "type": "gemini", "content": text, "tokens": tokens, "model": "gemini-2.5-pro"})
}

#[test]
fn the_old_single_object_and_its_resumed_copy_count_each_call_once() {
    let mut old = header();
    old["messages"] = json!([user(1, "One"), reply(2, "First")]);
    let resumed = [header(), user(1, "One"), reply(2, "First"), user(3, "Two"), reply(4, "Second")];
    assert_eq!(import(&[&[old], &resumed]).usage_by_call(), [("s1", 110, 25), ("s1", 110, 25)]);
}

#[test]
fn a_message_that_is_taken_out_again_was_still_billed() {
    let summary = user(5, "<state_snapshot>So far</state_snapshot>");
    for (change, kept) in [
        (json!({"$rewindTo": "m3"}), vec!["One", "First"]),
        (json!({"$patch": {"removeIds": ["m1", "m2"]}}), vec!["Two", "Second"]),
        (
            json!({"$set": {"messages": [summary, reply(4, "Second")]}}),
            vec!["<state_snapshot>So far</state_snapshot>", "Second"],
        ),
    ] {
        let lines = [
            header(),
            user(1, "One"),
            reply(2, "First"),
            user(3, "Two"),
            reply(4, "Second"),
            change,
            user(6, "Three"),
            reply(7, "Third"),
        ];
        let outcome = import(&[&lines]);
        assert_eq!((outcome.usage_by_call().len(), outcome.questions()), (3, vec!["One", "Two", "Three"]));
        assert_eq!(outcome.prompt(2), [kept, vec!["Three"]].concat());
    }
}
