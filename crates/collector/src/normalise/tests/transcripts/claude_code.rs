use serde_json::{Value, json};
use spanledger_model::{EventKind, SegmentKind};

use super::super::LEDGER;
use super::super::build::at;
use super::import;

/// A line at this second, whose parent is the line of the second before.
fn line(second: i64, kind: &str, fields: Value) -> Value {
    let parent = (second > 1).then(|| format!("u{}", second - 1));
    let common = json!({"type": kind, "uuid": format!("u{second}"), "parentUuid": parent, "timestamp": at(second * 1000), "sessionId": "s1", "cwd": "/shop", "gitBranch": "main"});
    with(common, fields)
}

fn with(mut line: Value, fields: Value) -> Value {
    line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    line
}

fn user(second: i64, content: impl Into<Value>) -> Value {
    line(second, "user", json!({"message": {"role": "user", "content": content.into()}}))
}

fn reply(second: i64, id: &str, part: Value, [input, output]: [u64; 2]) -> Value {
    let usage = json!({"input_tokens": input, "cache_read_input_tokens": 0, "output_tokens": output});
    line(
        second,
        "assistant",
        json!({"message": {"id": id, "model": "claude-sonnet-4-5", "content": [part], "usage": usage}}),
    )
}

fn says(second: i64, text: &str, input: u64) -> Value {
    reply(
        second,
        &format!("msg_of_second_{second}_of_the_story"),
        json!({"type": "text", "text": text}),
        [input, 5],
    )
}

fn reads(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": id}})
}

fn result(second: i64, id: &str, text: &str) -> Value {
    user(second, json!([{"type": "tool_result", "tool_use_id": id, "content": text}]))
}

pub(super) fn long_session(turns: i64) -> Vec<Value> {
    (0..turns)
        .flat_map(|turn| {
            [user(2 * turn + 1, format!("Q{turn}")), says(2 * turn + 2, &format!("A{turn}"), 100)]
        })
        .collect()
}

#[test]
fn a_reply_of_several_lines_is_one_call_with_its_last_count() {
    let outcome = import(&[&[
        user(1, "Compare them"),
        reply(2, "m1", json!({"type": "thinking", "thinking": "Both"}), [100, 1]),
        reply(3, "m1", reads("a"), [100, 1]),
        result(4, "a", "Apples"),
        with(reply(5, "m1", reads("b"), [100, 40]), json!({"parentUuid": "u3"})),
        result(6, "b", "Pears"),
        result(6, "b", "Pears"),
        json!({"type": "progress", "data": {"message": reply(6, "m9", reads("c"), [999, 9])}}),
        says(7, "They differ", 200),
    ]]);
    assert_eq!(outcome.usage_by_call(), [("s1", 100, 40), ("s1", 200, 5)]);
    assert_eq!((outcome.calls()[0].reply.len(), outcome.events(EventKind::ToolCall).len()), (3, 2));
    assert_eq!(outcome.prompt(1), ["Compare them", "Both", "Apples", "Pears"]);
    assert_eq!(outcome.ledgers[0].trace.labels.metadata["branch"], "main");
}

#[test]
fn a_fork_and_a_resumed_copy_count_each_call_once() {
    let original = [user(1, "One"), says(2, "First", 100)];
    let copied = |fields: Value| original.iter().map(move |line| with(line.clone(), fields.clone()));
    let own = [user(3, "Two"), says(4, "Second", 200)].map(|line| with(line, json!({"sessionId": "s2"})));
    let fork: Vec<Value> =
        copied(json!({"sessionId": "s2", "forkedFrom": {"sessionId": "s1"}})).chain(own.clone()).collect();
    let outcome = import(&[&original, &fork]);
    assert_eq!(outcome.usage_by_call(), [("s1", 100, 5), ("s2", 200, 5)]);
    assert_eq!(outcome.prompt(1), ["One", "First", "Two"]);

    let resumed: Vec<Value> = copied(json!({"sessionId": "s2"})).chain(own).collect();
    assert_eq!(import(&[&resumed, &original]).usage_by_call(), [("s1", 100, 5), ("s2", 200, 5)]);
}

#[test]
fn a_rewind_and_a_compaction_take_messages_out_of_later_prompts() {
    let preserved = json!({"preservedSegment": {"headUuid": "u5", "tailUuid": "u6", "anchorUuid": "u8"}});
    let outcome = import(&[&[
        user(1, "One"),
        says(2, "First", 100),
        user(3, "Wrong"),
        says(4, "Oh", 100),
        with(user(5, "Right"), json!({"parentUuid": "u2"})),
        says(6, "Good", 100),
        line(
            7,
            "system",
            json!({"subtype": "compact_boundary", "parentUuid": null, "compactMetadata": preserved}),
        ),
        with(user(8, "So far"), json!({"isCompactSummary": true})),
        user(9, "Go on"),
        says(10, "Done", 100),
    ]]);
    assert_eq!(outcome.prompt(2), ["One", "First", "Right"]);
    assert_eq!(outcome.prompt(3), ["So far", "Right", "Good", "Go on"]);
    assert_eq!(outcome.questions(), ["One", "Wrong", "Right", "Go on"]);
}

#[test]
fn sub_agents_have_their_own_context_in_the_main_file_or_in_their_own() {
    let aside = |line, parent: Option<&str>| with(line, json!({"isSidechain": true, "parentUuid": parent}));
    let inline = import(&[&[
        user(1, "Look around"),
        says(2, "I will", 100),
        aside(user(3, "Left"), None),
        aside(user(4, "Right"), None),
        aside(says(5, "Trees", 30), Some("u3")),
        aside(says(6, "Water", 40), Some("u4")),
    ]]);
    assert_eq!([inline.prompt(1), inline.prompt(2)], [["Left"], ["Right"]]);
    assert_eq!(inline.questions(), ["Look around"]);

    let main = [with(user(1, "Look around"), json!({"promptId": "p1"})), says(2, "I will", 100)];
    let own = json!({"isSidechain": true, "agentId": "a1", "promptId": "p1", "attributionAgent": "Explore"});
    let outcome = import(&[&main, &[with(user(3, "Left"), own.clone()), with(says(4, "Trees", 30), own)]]);
    let [ledger] = &outcome.ledgers[..] else { panic!("one trace") };
    let agents: Vec<_> = ledger.calls.iter().map(|call| call.context.agent.as_deref().unwrap()).collect();
    assert_eq!(agents, ["claude-code", "Explore"]);
}

#[test]
fn commands_reminders_and_errors_are_no_prompts_and_no_calls() {
    let error = json!({"isApiErrorMessage": true, "message": {"model": "<synthetic>", "content": [{"type": "text", "text": "API Error: 500"}], "usage": {"input_tokens": 0}}});
    let outcome = import(&[&[
        user(1, "<command-name>/model</command-name>"),
        user(2, "<local-command-stdout>Set</local-command-stdout>"),
        user(3, "<command-name>/review</command-name><command-args>12</command-args>"),
        with(
            user(4, "Base directory for this skill: /skills/review\n\nRead the diff."),
            json!({"isMeta": true}),
        ),
        line(
            5,
            "attachment",
            json!({"attachment": {"type": "nested_memory", "path": "/shop/CLAUDE.md", "content": {"content": "Use tabs."}}}),
        ),
        says(6, "Fine", 9000),
        user(7, "Again"),
        line(8, "assistant", error),
    ]]);
    assert_eq!(
        (outcome.questions(), outcome.totals().model_calls, outcome.totals().errors),
        (vec!["/review 12", "Again"], 1, 1)
    );
    let segments = &outcome.calls()[0].segments;
    let label =
        |kind| segments.iter().find(|segment| segment.kind == kind).unwrap().label.as_deref().unwrap();
    assert_eq!([SegmentKind::Skills, SegmentKind::Memory].map(label), ["review", "/shop/CLAUDE.md"]);
    assert_eq!(label(SegmentKind::Unattributed), "system prompt and tools, not in the transcript");
}

#[test]
fn the_newest_result_pays_for_its_own_write() {
    let (apples, pears) = ("apples ".repeat(2000), "pears ".repeat(2000));
    let mut last = says(6, "Done", 0);
    last["message"]["usage"] = json!({"input_tokens": 1, "cache_read_input_tokens": 12_500, "cache_creation_input_tokens": 2500, "output_tokens": 5});
    let outcome = import(&[&[
        user(1, "Read both"),
        reply(2, "m1", reads("a"), [10_000, 9]),
        result(3, "a", &apples),
        reply(4, "m2", reads("b"), [12_500, 9]),
        result(5, "b", &pears),
        last,
    ]]);
    let call = outcome.calls()[2];
    let costs = LEDGER.block_costs([call]).remove(0);
    assert_eq!(costs.iter().map(|block| block.tokens).sum::<u64>(), 15_001);
    assert_eq!(
        costs.iter().map(|block| block.cost.unwrap().0).sum::<i64>(),
        (call.cost.unwrap() - call.output_cost.unwrap()).0
    );
    let results: Vec<_> =
        costs.iter().filter(|block| block.segment.kind == SegmentKind::ToolResults).collect();
    assert!(results[1].cost.unwrap().0 > 5 * results[0].cost.unwrap().0, "{results:?}");
}
