use serde_json::json;
use spanledger_model::{Block, ContextEdit, Culprit, Money, SegmentKind, Span};

use crate::scenario::*;

/// `outcomes` are those of all the calls, and `misses` the number of findings.
#[track_caller]
fn check(spans: &[Span], outcomes: &str, misses: usize) -> Settled {
    let settled = settle(spans);
    let found: Vec<String> = settled.calls.iter().map(|call| call.cache.outcome.to_string()).collect();
    assert_eq!(
        (found.join(" ").as_str(), settled.findings.len()),
        (outcomes, misses),
        "{:#?}",
        settled.findings
    );
    settled
}

/// A second turn that read nothing from the cache, for each of two providers.
#[track_caller]
fn check_change(before: &[Block], after: &[Block], segment: SegmentKind, culprit: Culprit) -> Settled {
    let [_, settled] = [GPT, CLAUDE].map(|model| {
        let spans = [chat(1, 0, model, before).read(0), chat(2, 10, model, &next_turn(after)).read(0)];
        let settled = check(&spans, "cold prefix_changed", 1);
        let change = settled.calls[1].cache.change.as_ref().unwrap();
        assert_eq!((change.segment, change.culprit), (segment, culprit));
        settled
    });
    settled
}

fn first_prompt() -> Vec<Block> {
    vec![system(&prose(1, 2000)), user("Where is my order?")]
}

fn conversation() -> Vec<Block> {
    let tools = [tool("read", &prose(2, 100)), tool("write", &prose(3, 100))];
    let later =
        [assistant(&prose(5, 300)), user(&prose(6, 300)), assistant(&prose(7, 300)), user("And then?")];
    [&tools[..], &first_prompt(), &exchange("1", "read", "{}", &prose(4, 1500)), &later].concat()
}

fn next_turn(prompt: &[Block]) -> Vec<Block> {
    let seed = 100 + prompt.len() as u64;
    [prompt, &[assistant(&prose(seed, 200)), user(&prose(seed + 1, 50))]].concat()
}

fn changed(mut prompt: Vec<Block>, change: impl FnOnce(&mut Vec<Block>)) -> Vec<Block> {
    change(&mut prompt);
    prompt
}

#[test]
fn a_growing_conversation_hits() {
    let (first, second) = (first_prompt(), next_turn(&first_prompt()));
    check(
        &[chat(1, 0, CLAUDE, &first).read(0), chat(2, 9, CLAUDE, &second).read(size(&first))],
        "cold hit",
        0,
    );
    check(&[chat(1, 0, GPT, &first).read(0), chat(2, 9, GPT, &second).read(1920)], "cold hit", 0);
    let only_system_marked = [
        chat(1, 0, CLAUDE, &conversation()).cache(0, 2200),
        chat(2, 9, CLAUDE, &next_turn(&conversation())).cache(2200, 0),
    ];
    check(&only_system_marked, "cold hit", 0);
}

#[test]
fn a_clock_in_the_system_prompt_is_named_with_its_place_and_cost() {
    let at = |time: &str| {
        changed(conversation(), |prompt| {
            prompt[2] = system(&format!("客服\nTime: 2026-03-02 {time}\n{}", prose(1, 2000)))
        })
    };
    let settled = check_change(&at("10:02:11"), &at("10:02:46"), SegmentKind::System, Culprit::Timestamp);
    let (call, finding) = (&settled.calls[1], &settled.findings[0]);
    let change = call.cache.change.as_ref().unwrap();
    assert_eq!((change.character, change.before.as_deref()), (Some(26), Some("Time: 2026-03-02 10:02:11")));
    let lost_tokens = call.cache.lost_tokens.unwrap();
    assert!(lost_tokens.abs_diff(size(&at("10:02:11"))) < 60);
    assert_eq!(call.cache.lost, Some(Money(lost_tokens as i64 * (3750 - 300))));
    assert_eq!(
        (finding.subject.as_str(), finding.wasted),
        ("A clock in the system prompt", Some(call.avoidable))
    );
}

#[test]
fn the_usual_culprits_are_named() {
    use SegmentKind::{History, System, ToolDefinitions, ToolResults};
    let check = |change: fn(&mut Vec<Block>), segment, culprit| {
        check_change(&conversation(), &changed(conversation(), change), segment, culprit);
    };
    check(|prompt| prompt.swap(0, 1), ToolDefinitions, Culprit::ToolsReordered);
    check(|prompt| drop(prompt.remove(1)), ToolDefinitions, Culprit::ToolsChanged);
    check(|prompt| prompt.insert(2, tool("new", "Does more.")), ToolDefinitions, Culprit::ToolsChanged);
    check(|prompt| prompt[2] = system(&prose(9, 2000)), System, Culprit::TextChanged);
    check(|prompt| prompt[3] = user("Where is my parcel?"), History, Culprit::HistoryEdited);
    check(|prompt| prompt[5].text = text("[cleared]"), ToolResults, Culprit::ToolResultsCleared);
    check(|prompt| drop(prompt.drain(3..7)), History, Culprit::HistoryDropped);
    check(
        |prompt| drop(prompt.splice(3.., [user("Summary so far: a late order.")])),
        History,
        Culprit::Compaction,
    );
    let for_request = |id: &str| [system(&format!("Request {id}. {}", prose(1, 2000))), user("Hi")];
    check_change(&for_request("0b9f6c1e77aa"), &for_request("5d2c8a901b3e"), System, Culprit::Identifier);
}

#[test]
fn clearing_by_the_provider_breaks_the_cache_where_it_clears() {
    let edit = ContextEdit { cleared_tool_uses: Some(1), ..ContextEdit::default() };
    let second = next_turn(&conversation());
    let cleared = chat(2, 9, CLAUDE, &second)
        .billed(size(&second) - 1500)
        .read(2300)
        .facts(|facts| facts.context_edit = Some(edit));
    let settled = check(&[chat(1, 0, CLAUDE, &conversation()).read(0), cleared], "cold prefix_changed", 1);
    assert_eq!(settled.calls[1].cache.change.as_ref().unwrap().culprit, Culprit::ToolResultsCleared);
    assert_eq!(settled.calls[1].avoidable, Money::ZERO);
}

#[test]
fn each_provider_has_its_lifetime_and_minimum() {
    let pair = |model, pause| {
        [
            chat(1, 0, model, &first_prompt()).read(0),
            chat(2, pause, model, &next_turn(&first_prompt())).read(0),
        ]
    };
    check(&pair(CLAUDE, 290), "cold unknown", 0);
    check(&pair(CLAUDE, 420), "cold expired", 1);
    check(&pair(GPT, 420), "cold unknown", 0);
    check(&pair(GPT, 7200), "cold expired", 1);
    check(&pair("gpt-5.6-sol", 1500), "cold unknown", 0);
    let for_an_hour = |pause| {
        pair(CLAUDE, pause).map(|span| span.facts(|facts| facts.billing.long_cache_write_tokens = Some(2000)))
    };
    check(&for_an_hour(1800), "cold unknown", 0);
    check(&for_an_hour(4000), "cold expired", 1);
    let uncached = |model| pair(model, 9).map(|span| span.cache(0, 0));
    check(&uncached("claude-haiku-4-5"), "below_minimum below_minimum", 0);
    let settled = check(&uncached(CLAUDE), "not_requested not_requested", 1);
    assert_eq!(settled.calls[1].cache.lost, Some(Money(size(&first_prompt()) as i64 * 2700)));
}

#[test]
fn where_several_outcomes_fit_the_first_wins() {
    let reordered = next_turn(&changed(conversation(), |prompt| prompt.swap(0, 1)));
    let first = chat(1, 0, CLAUDE, &conversation()).read(0);
    check(&[first.clone(), chat(2, 900, "claude-opus-4-1", &reordered).read(0)], "cold model_changed", 1);
    check(&[first.clone(), chat(2, 900, CLAUDE, &reordered).read(0)], "cold expired", 1);
    check(&[first, chat(2, 9, "claude-sonnet-4-5-20250929", &reordered).read(0)], "cold prefix_changed", 1);
}

#[test]
fn interleaved_sub_agents_and_branches_are_no_miss() {
    let main = conversation();
    let helper = |task: &str| vec![main[0].clone(), system(&prose(20, 1500)), user(task)];
    let reading = |task: &str| [&helper(task)[..], &exchange(task, "read", "{}", &prose(4, 1500))].concat();
    let spans = [
        chat(1, 0, CLAUDE, &main).read(0),
        chat(1, 1, CLAUDE, &helper("a")).read(0),
        chat(1, 2, CLAUDE, &helper("b")).read(size(&helper("b")[..2])),
        chat(1, 3, CLAUDE, &reading("a")).read(size(&helper("a"))),
        chat(1, 4, CLAUDE, &reading("b")).read(size(&helper("b"))),
        chat(1, 5, GPT, &[system("Write a title."), user("Where is my order?")]).read(0),
        chat(1, 6, CLAUDE, &next_turn(&main)).read(size(&main)),
    ];
    let settled = check(&spans, "cold cold hit hit hit below_minimum hit", 0);
    assert_eq!(settled.calls[6].cache.compared_with, Some(settled.calls[0].reference()));

    let at_once = |trace| chat(trace, 0, CLAUDE, &first_prompt()).read(0);
    check(&[at_once(1), at_once(2)], "cold cold", 0);
    let handed_over = changed(next_turn(&main), |prompt| prompt[2] = system(&prose(21, 1000)));
    check(
        &[spans[0].clone().by("triage"), chat(1, 9, CLAUDE, &handed_over).read(0).by("refunds")],
        "cold prefix_changed",
        0,
    );
}

#[test]
fn the_earlier_prompt_may_lie_in_another_session() {
    let session = |number: u8, second, system_prompt: &str| {
        chat(number, second, CLAUDE, &[system(system_prompt), user(&prose(number.into(), 40))])
            .in_session(&number.to_string())
    };
    let rules = prose(30, 2000);
    check(&[session(1, 0, &rules).read(0), session(2, 60, &rules).read(2000)], "cold hit", 0);
    check(&[session(1, 0, &rules).read(0), session(2, 900, &rules).read(0)], "cold expired", 1);
    check(&[session(1, 0, &rules).read(0), session(2, 60, &prose(31, 2000)).read(0)], "cold cold", 0);
    for (first, second) in [
        (format!("Now: 10:02:11\n{rules}"), format!("Now: 10:03:11\n{rules}")),
        (format!("{rules}\nNow: 10:02:11"), format!("{rules}\nNow: 10:03:11")),
        (format!("You talk to Ada. {rules}"), format!("You talk to Grace. {rules}")),
    ] {
        check(&[session(1, 0, &first).read(0), session(2, 60, &second).read(0)], "cold prefix_changed", 1);
    }
}

#[test]
fn what_the_telemetry_cannot_tell_is_unknown() {
    check(
        &[chat(1, 0, GPT, &first_prompt()), chat(2, 9, GPT, &next_turn(&first_prompt()))],
        "unknown unknown",
        0,
    );
    let blind = |second, billed, read| chat(1, second, CLAUDE, &[]).billed(billed).read(read);
    check(&[blind(0, 5000, 0), blind(1, 6000, 5000), blind(2, 7000, 0)], "unknown hit unknown", 0);
}

#[test]
fn hashes_alone_show_the_segment_and_a_diff_never_shows_a_secret() {
    let with_key =
        |key: &str| [system(&format!("Use sk-proj-{}. {}", key.repeat(20), prose(1, 2000))), user("Hi")];
    let spans = [
        chat(1, 0, CLAUDE, &with_key("a1b2c3d4")).read(0),
        chat(2, 9, CLAUDE, &next_turn(&with_key("e5f6a7b8"))).read(0),
    ];
    let change = settle(&spans).calls.remove(1).cache.change.unwrap();
    assert_eq!(
        (change.before.as_deref(), change.after.as_deref()),
        (Some("Use [secret]"), Some("Use [secret]"))
    );
    let change = settle_with(&ledger(json!({})), &spans, false).calls.remove(1).cache.change.unwrap();
    assert_eq!((change.segment, change.after), (SegmentKind::System, None));
}
