use serde_json::json;
use spanledger_model::{
    Block, BlockKind, Call, ContextEdit, Document, Money, Notice, SegmentKind, SegmentLabel, Span, SpanKind,
};

use crate::scenario::*;

/// Compares the last call's segments, in order, with a leeway of 20 tokens and 3%.
#[track_caller]
fn check(spans: &[Span], expected: &[(&str, u64)]) -> Call {
    let call = settle(spans).calls.pop().unwrap();
    let name = |segment: &spanledger_model::Segment| match &segment.label {
        Some(label) => format!("{}:{label}", segment.kind),
        None => segment.kind.to_string(),
    };
    let found: Vec<(String, u64)> =
        call.segments.iter().map(|segment| (name(segment), segment.tokens)).collect();
    let is_close = |(found, expected): (&(String, u64), &(&str, u64))| {
        found.0 == expected.0 && found.1.abs_diff(expected.1) <= 20 + expected.1 * 3 / 100
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?}");
    call
}

fn agent_prompt() -> Vec<Block> {
    let first_prompt =
        [tool("mcp__files__read", &prose(1, 200)), system(&prose(2, 1000)), user(&prose(3, 100))];
    let work = exchange("1", "mcp__files__read", r#"{"path":"a"}"#, &prose(4, 2000));
    [&first_prompt[..], &work, &[assistant(&prose(5, 100)), user(&prose(6, 50))]].concat()
}

const AGENT_SEGMENTS: [(&str, u64); 5] = [
    ("tool_definitions:mcp__files__read", 240),
    ("system", 1000),
    ("history", 220),
    ("tool_results:mcp__files__read", 2000),
    ("user_input", 55),
];

#[test]
fn roles_give_the_five_basic_segments_even_without_content() {
    let spans = [chat(1, 0, GPT, &agent_prompt())];
    let call = check(&spans, &AGENT_SEGMENTS);
    assert_eq!(call.segments[3].mcp_server.as_deref(), Some("files"));
    let without_content = settle_with(&ledger(json!({})), &spans, false).calls.remove(0);
    for (with, without) in call.segments.iter().zip(&without_content.segments) {
        assert!(with.kind == without.kind && with.tokens.abs_diff(without.tokens) < 20);
    }
}

#[test]
fn cost_follows_the_order_of_the_prompt() {
    let prompt = [system(&prose(1, 2000)), user(&prose(2, 1000)), assistant("Yes."), user(&prose(3, 500))];
    let call = settle(&[chat(1, 0, CLAUDE, &prompt).cache(2100, 800)]).calls.remove(0);
    let [system, history, question] = &call.segments[..] else { panic!("{:?}", call.segments) };
    assert_eq!(system.cost, Some(Money(system.tokens as i64 * 300)));
    assert_eq!((history.cache_read_tokens, history.cache_write_tokens), (2100 - system.tokens, 800));
    assert_eq!(question.cost, Some(Money(question.tokens as i64 * 3000)));
    assert_eq!(call.output_cost, Some(Money::from_usd(0.0015)));
}

#[test]
fn what_is_missing_is_unattributed_and_not_spread() {
    let prompt = [system(&prose(1, 1000)), user(&prose(2, 500))];
    check(&[chat(1, 0, GPT, &[]).billed(700)], &[("unattributed", 700)]);
    check(
        &[chat(1, 0, GPT, &prompt).billed(5000)],
        &[("unattributed", 3480), ("system", 1010), ("user_input", 510)],
    );
    let cut = [prompt[0].clone(), Block { cut: true, ..prompt[1].clone() }];
    let expected = [("system", 1010), ("user_input", 510), ("unattributed:cut from the telemetry", 180)];
    check(&[chat(1, 0, GPT, &cut).billed(1700)], &expected);
    let unlisted = chat(1, 0, GPT, &prompt).billed(1700).replying(exchange("1", "read", "{}", "")[0].clone());
    check(
        &[unlisted],
        &[("unattributed:tool definitions, not recorded", 180), ("system", 1010), ("user_input", 510)],
    );
}

#[test]
fn a_medium_is_what_the_text_leaves_of_the_bill() {
    let image = user(&format!("data:image/png;base64,{}", "iVBORw0KGgo".repeat(20_000)));
    let image =
        Block { kind: BlockKind::Media, name: Some("image/png".into()), continues_message: true, ..image };
    let prompt = [user(&prose(1, 100)), image];
    check(&[chat(1, 0, GPT, &prompt).billed(875)], &[("user_input", 110), ("media:image/png", 765)]);
}

#[test]
fn a_long_system_prompt_is_split_by_heading_and_tag() {
    let [a, b, c, d, e] = [1, 2, 3, 4, 5].map(|seed| prose(seed, 200));
    let text = format!(
        "# Tone\n{a}\n```\n# not a heading\n```\n\n<rules>\n{c}\n</rules>\n\n# Examples\n{b}\n\n<user_memory>{d}</user_memory>\n\
         <skills><skill name=\"pdf\">{e}</skill></skills>"
    );
    let expected = [
        ("system:Tone", 220),
        ("system:rules", 210),
        ("examples:Examples", 205),
        ("memory:user_memory", 210),
        ("skills:skills", 5),
        ("skills:pdf", 210),
    ];
    check(&[chat(1, 0, GPT, &[system(&text)])], &expected);
    check(&[chat(1, 0, GPT, &[system("# Tone\nBe brief.\n# Facts\nNever guess.")])], &[("system", 15)]);
}

#[test]
fn retrieved_text_is_found_wherever_it_was_pasted() {
    let passages = [1, 2, 3, 4].map(|seed| format!("“{}”\n{}", prose(seed, 150), prose(seed + 10, 150)));
    let document = |(index, passage): (usize, &String)| Document {
        id: Some(format!("doc-{index}")),
        score: None,
        text: Some(text(passage)),
    };
    let documents = passages.iter().enumerate().map(document).collect();
    let retrieval = Span { kind: SpanKind::Retrieval, documents, ..span(1, 0) };
    let first_prompt =
        [system(&format!("{}\n{}", prose(5, 100), passages[0])), user(&format!("{}\n\nWhy?", passages[1]))];
    let search = exchange("1", "search", "{}", &json!({"hits": [passages[2]]}).to_string());
    let prompt = [&[tool("search", "Finds.")][..], &first_prompt, &search].concat();
    let expected = [
        ("tool_definitions:search", 35),
        ("system", 110),
        ("retrieved:doc-0", 310),
        ("retrieved:doc-1", 310),
        ("user_input", 3),
        ("history", 8),
        ("tool_results:search", 10),
        ("retrieved:doc-2", 310),
    ];
    check(&[retrieval, chat(1, 1, GPT, &prompt)], &expected);
}

#[test]
fn an_apps_labels_win() {
    let label =
        |kind, name: &str| SegmentLabel { kind, label: Some(name.to_owned()), ..SegmentLabel::default() };
    let profile = prose(1, 300);
    let segment_labels = vec![
        SegmentLabel { text: Some(text(&profile)), ..label(SegmentKind::Memory, "profile") },
        SegmentLabel { message: Some(1), ..label(SegmentKind::Examples, "shots") },
    ];
    let parent = Span { segment_labels, ..span(1, 0) };
    let prompt = [system(&format!("{} {profile}", prose(2, 100))), user(&prose(3, 200)), user("Hello")];
    let call = chat(1, 1, GPT, &prompt).with(|span| span.parent_span_id = Some(parent.span_id));
    check(
        &[parent, call],
        &[("system", 105), ("memory:profile", 305), ("examples:shots", 210), ("user_input", 5)],
    );

    let size_only = SegmentLabel { tokens: Some(600), ..label(SegmentKind::Skills, "pdf") };
    let call = chat(1, 0, GPT, &[]).billed(1000).with(|span| span.segment_labels = vec![size_only]);
    check(&[call], &[("skills:pdf", 600), ("unattributed", 400)]);
}

#[test]
fn text_that_the_provider_cleared_is_not_scaled_into_the_bill() {
    let prompt = agent_prompt();
    let edited =
        |billed, edit| chat(1, 0, GPT, &prompt).billed(billed).facts(|facts| facts.context_edit = Some(edit));
    let kept = [AGENT_SEGMENTS[0], AGENT_SEGMENTS[1], AGENT_SEGMENTS[2], AGENT_SEGMENTS[4]];
    let call =
        check(&[edited(1530, ContextEdit { cleared_tool_uses: Some(1), ..ContextEdit::default() })], &kept);
    assert!(call.notices.contains(&Notice::ContextChangedByProvider));
    check(&[edited(1530, ContextEdit { cleared_tokens: Some(1990), ..ContextEdit::default() })], &kept);

    let chained = ContextEdit { previous_response_id: Some("r1".into()), ..ContextEdit::default() };
    let call = chat(1, 0, GPT, &[user(&prose(1, 900))])
        .billed(1000)
        .facts(|facts| facts.context_edit = Some(chained));
    check(&[call], &[("unattributed:held by the provider", 90), ("user_input", 910)]);

    let pass = spanledger_model::Usage { input_tokens: Some(3500), ..Default::default() };
    let compacted =
        chat(1, 0, GPT, &prompt).billed(5000).facts(|facts| facts.billing.compaction = Some(pass));
    let rest = [("unattributed:the provider's summary", 270), ("unattributed:compaction pass", 3500)];
    check(&[compacted], &[&AGENT_SEGMENTS[..2], &rest].concat());
}

#[test]
fn a_prompt_version_ignores_clocks_ids_and_memory() {
    let version = |text: &str| {
        settle(&[chat(1, 0, GPT, &[system(text)])]).calls.remove(0).context.prompt_version.unwrap()
    };
    let first = version("It is 2026-03-02 10:02. Help user-42. <memory>Likes tea.</memory> Be brief.");
    assert_eq!(first, version("It is 2026-04-11 09:30. Help user-7. <memory>Has a dog.</memory> Be brief."));
    assert_ne!(first, version("It is 2026-03-02 10:02. Help user-42. <memory>Likes tea.</memory> Be kind."));
    let stated =
        chat(1, 0, GPT, &[system("Hi")]).with(|span| span.context.prompt_version = Some("v7".into()));
    assert_eq!(settle(&[stated]).calls[0].context.prompt_version.as_deref(), Some("v7"));
}

/// `settle_with` asserts the sums, and that order, repetition and grouping change nothing.
#[test]
fn any_sessions_add_up_exactly() {
    let mut random = fastrand::Rng::with_seed(4);
    let odd = [
        "",
        "<memory>東京</memory>\n# 示例\né<a>\\u12",
        "</a><a <skill>\n## x\n# y",
        "Error: 10:02",
        "{\"path\":1}",
    ];
    let long: Vec<String> = (0..6)
        .map(|seed| format!("# {seed}\n{}\n# End\n{}", prose(seed, 600), odd[seed as usize % 5]))
        .collect();
    let rules = ledger(json!({"findings": {"oversized_tool_result_tokens": 300}}));
    for _ in 0..150 {
        let mut prompt: Vec<Block> = Vec::new();
        let mut spans = Vec::new();
        for second in 0..random.u64(1..6) {
            for _ in 0..random.usize(..4) {
                let content = if random.bool() { odd[random.usize(..5)] } else { &long[random.usize(..6)] };
                let [call, result] = exchange("1", "read", odd[4], content);
                let image = Block { kind: BlockKind::Media, ..user(content) };
                let choices = [
                    system(content),
                    user(content),
                    assistant(content),
                    tool("read", content),
                    call,
                    result,
                    image,
                ];
                let block = Block { cut: random.u8(..20) == 0, ..random.choice(choices).unwrap() };
                prompt.insert(
                    if random.u8(..4) == 0 { random.usize(..=prompt.len()) } else { prompt.len() },
                    block,
                );
            }
            let billed = random
                .choice([0, 1, size(&prompt), size(&prompt), size(&prompt) * 3, 9_999_999_999])
                .unwrap();
            let read = random.u64(..=billed) * random.u64(..2);
            let model = random.choice([GPT, CLAUDE, "gpt-4", "gemini-2.5-pro", "mine"]).unwrap();
            let call = chat(random.u8(1..4), second * 200, model, &prompt)
                .billed(billed)
                .cache(read, random.u64(..=billed - read));
            let reported = random.bool().then(|| Money(random.i64(1..1_000_000)));
            spans.push(call.facts(|facts| facts.billing.reported_cost = reported));
        }
        settle_with(&rules, &spans, random.u8(..4) > 0);
    }
}
