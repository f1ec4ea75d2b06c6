use serde_json::{Value, json};
use spanledger_model::{EventKind, SegmentKind};

use super::super::build::at;
use super::import;

fn line(second: i64, kind: &str, payload: Value) -> Value {
    json!({"timestamp": at(second * 1000), "type": kind, "payload": payload})
}

fn header(second: i64, fields: Value) -> [Value; 2] {
    [line(second, "session_meta", fields), line(second, "turn_context", json!({"model": "gpt-5"}))]
}

fn message(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})
}

fn says(second: i64, role: &str, text: &str) -> Value {
    line(second, "response_item", message(role, text))
}

fn count(second: i64, total: u64, last: Option<u64>) -> Value {
    let usage =
        |input: u64| json!({"input_tokens": input, "cached_input_tokens": 0, "output_tokens": input / 10});
    line(
        second,
        "event_msg",
        json!({"type": "token_count", "info": {"total_token_usage": usage(total), "last_token_usage": last.map(usage)}}),
    )
}

fn runs(second: i64, id: &str, output: &str) -> [Value; 2] {
    [
        line(
            second,
            "response_item",
            json!({"type": "function_call", "name": "shell", "call_id": id, "arguments": json!({"command": [id]}).to_string()}),
        ),
        line(
            second,
            "response_item",
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ),
    ]
}

#[test]
fn running_totals_give_each_call_once_whether_they_come_before_its_reply_or_after() {
    let start =
        [&header(0, json!({"id": "s1", "git": {"branch": "fix"}}))[..], &[says(1, "user", "Build it")]]
            .concat();
    let (tools, answer) = (
        [runs(2, "a", "Exit code: 0\nok"), runs(3, "b", "Exit code: 2\nno")].concat(),
        says(5, "assistant", "It fails"),
    );
    let nothing = line(1, "event_msg", json!({"type": "token_count", "info": null}));
    let after = [
        &start[..],
        &[nothing],
        &tools,
        &[count(3, 100, Some(100)), count(4, 100, Some(100)), answer.clone(), count(5, 200, Some(100))],
    ]
    .concat();
    let before = [&start[..], &[count(2, 100, None)], &tools, &[count(5, 200, None), answer]].concat();
    for lines in [after, before] {
        let outcome = import(&[&lines]);
        assert_eq!(outcome.usage_by_call(), [("s1", 100, 10), ("s1", 100, 10)]);
        assert_eq!(outcome.calls().iter().map(|call| call.reply.len()).collect::<Vec<_>>(), [2, 1]);
        assert_eq!((outcome.events(EventKind::ToolCall).len(), outcome.totals().errors), (2, 1));
        assert_eq!(outcome.ledgers[0].trace.labels.metadata["branch"], "fix");
    }
}

#[test]
fn a_fork_or_a_sub_agent_does_not_pay_for_the_lines_that_it_copied() {
    let history = |second| {
        [
            &header(second, json!({"id": "s1"}))[..],
            &[says(second, "user", "One"), says(second, "assistant", "First"), count(second, 100, Some(100))],
        ]
        .concat()
    };
    let own = [says(70, "user", "Two"), says(72, "assistant", "Second"), count(72, 300, Some(200))];
    let fork = json!({"id": "s2", "forked_from_id": "s1"});
    let sub_agent = json!({"id": "s2", "source": {"subagent": {"thread_spawn": {"parent_thread_id": "s1"}}}});
    for (fields, session) in [(fork, "s2"), (sub_agent, "s1")] {
        for copied_at in [0, 60] {
            let child = [&header(60, fields.clone())[..1], &history(copied_at), &own].concat();
            let outcome = import(&[&history(0), &child]);
            assert_eq!(outcome.usage_by_call(), [("s1", 100, 10), (session, 200, 20)]);
            assert_eq!(outcome.prompt(1), ["One", "First", "Two"]);
        }
    }
}

#[test]
fn compaction_and_rollback_change_later_prompts_and_no_bill() {
    let turn = |second, text, total| {
        [
            says(second, "user", text),
            says(second + 1, "assistant", "Done"),
            count(second + 1, total, Some(100)),
        ]
    };
    let lines = [
        &header(0, json!({"id": "s1"}))[..],
        &[
            says(1, "user", "# AGENTS.md instructions for /shop\n\nUse tabs."),
            says(1, "user", "<skill><name>lint</name>Run it.</skill>"),
        ],
        &turn(2, "One", 100),
        &[line(4, "compacted", json!({"message": "", "replacement_history": [message("user", "So far")]}))],
        &turn(5, "Wrong", 200),
        &[line(7, "event_msg", json!({"type": "thread_rolled_back", "num_turns": 1}))],
        &turn(8, "Right", 300),
    ];
    let outcome = import(&[&lines.concat()]);
    assert_eq!(
        (outcome.questions(), outcome.prompt(2)),
        (vec!["One", "Wrong", "Right"], vec!["So far", "Right"])
    );
    let kinds: Vec<_> =
        outcome.calls()[0].segments.iter().map(|segment| (segment.kind, segment.label.as_deref())).collect();
    assert!(
        kinds.contains(&(SegmentKind::Memory, Some("AGENTS.md")))
            && kinds.contains(&(SegmentKind::Skills, Some("lint")))
    );
}

#[test]
fn the_earliest_form_gives_calls_with_unknown_usage_and_duration() {
    let outcome = import(&[&[
        json!({"id": "s1", "timestamp": at(0), "instructions": "Be brief"}),
        json!({"record_type": "state"}),
        message("user", "<environment_context><cwd>/shop</cwd></environment_context>"),
        message("user", "One"),
        message("assistant", "First"),
        message("user", "Two"),
        message("assistant", "Second"),
    ]]);
    assert_eq!((outcome.questions(), outcome.totals().calls_without_usage), (vec!["One", "Two"], 2));
    assert_eq!((outcome.calls()[0].known_duration(), outcome.calls()[0].cost), (None, None));
}
