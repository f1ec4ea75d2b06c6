use serde_json::json;
use spanledger_model::{Block, Document, FindingKind, Money, SegmentKind, Span, SpanKind, Usage};

use crate::scenario::*;
use crate::{ToolUsage, unused_tools};

#[track_caller]
fn check(spans: &[Span], kinds: &str) -> Settled {
    let settled = settle(spans);
    let found: Vec<String> = settled.findings.iter().map(|finding| finding.kind.to_string()).collect();
    assert_eq!(found.join(" "), kinds, "{:#?}", settled.findings);
    assert!(settled.findings.iter().all(|finding| !finding.span_ids.is_empty() && !finding.fix.is_empty()));
    settled
}

const PATH: &str = r#"{"path":"a","lines":9}"#;

/// An agent's loop: a turn, in a trace of its own, for each list of arguments and results of the tool `read`.
fn session(turns: &[&[(&str, &str)]]) -> Vec<Span> {
    let mut prompt = vec![tool("read", "Reads a file."), system(&prose(1, 300))];
    let mut spans = Vec::new();
    for (trace, turn) in (1..).zip(turns) {
        prompt.push(user(&format!("Question {trace}")));
        for (arguments, result) in *turn {
            let second = spans.len() as u64;
            let work = exchange(&second.to_string(), "read", arguments, result);
            spans.extend([
                chat(trace, second, GPT, &prompt).replying(work[0].clone()),
                tool_span(trace, second + 1, &work),
            ]);
            prompt.extend(work);
        }
        let answer = assistant(&format!("Answer {trace}"));
        spans.push(chat(trace, spans.len() as u64, GPT, &prompt).replying(answer.clone()));
        prompt.push(answer);
    }
    spans
}

fn avoidable(settled: &Settled) -> Money {
    settled.calls.iter().map(|call| call.avoidable).sum()
}

fn cost_of_results(settled: &Settled) -> Money {
    let segments = settled.calls.iter().flat_map(|call| &call.segments);
    segments
        .filter(|segment| segment.kind == SegmentKind::ToolResults)
        .filter_map(|segment| segment.cost)
        .sum()
}

#[test]
fn a_healthy_session_has_none() {
    let (file, other_path) = (prose(2, 2000), r#"{"path":"b"}"#);
    let polling = [(PATH, "running"), (PATH, "done")];
    let retried = [(other_path, "Error: busy"), (other_path, "Error: busy"), (other_path, &file)];
    let settled = check(&session(&[&polling, &retried, &[(r#"{"path":"c"}"#, &file)], &[]]), "");
    assert_eq!(avoidable(&settled), Money::ZERO);
}

#[test]
fn cleared_results_are_no_repeat() {
    let polls = ["1", "2"].map(|id| exchange(id, "read", PATH, "[Old tool result cleared]"));
    check(&[chat(1, 0, GPT, &polls.concat())], "");
}

#[test]
fn a_repeated_call_costs_what_every_later_prompt_paid_for_it() {
    let file = prose(2, 1000);
    let spans = session(&[&[(PATH, &file)], &[(r#"{"lines": 9, "path": "a"}"#, &file)], &[]]);
    let settled = check(&spans, "repeated_tool_call");
    let finding = &settled.findings[0];
    assert!((0.005..0.0053).contains(&finding.wasted.unwrap().usd()), "{finding:?}");
    assert_eq!(Some(avoidable(&settled)), finding.wasted);
    assert!(finding.span_ids.contains(&spans[4].span_id));
}

#[test]
fn a_status_that_is_checked_again_in_a_later_turn_is_no_repeat() {
    let status = [(PATH, r#"{"status": "in_transit"}"#)];
    check(&session(&[&status, &status, &status]), "");
    check(&session(&[&[status[0], status[0]]]), "repeated_tool_call");
}

#[test]
fn tool_spans_show_repeats_and_large_results_without_prompts() {
    let without_prompts = |spans: Vec<Span>| {
        spans.into_iter().map(|span| span.with(|span| span.prompt.clear())).collect::<Vec<_>>()
    };
    let settled =
        check(&without_prompts(session(&[&[(PATH, "same"), (PATH, "same")]])), "repeated_tool_call");
    assert_eq!(settled.findings[0].wasted, Some(Money(2500)));
    check(&without_prompts(session(&[&[(PATH, &prose(2, 6000))]])), "oversized_tool_result");
}

#[test]
fn a_large_result_is_followed_across_turns() {
    let settled = check(&session(&[&[(PATH, &prose(2, 10_000))], &[], &[]]), "oversized_tool_result");
    assert_eq!(settled.findings[0].wasted, Some(cost_of_results(&settled)));
    assert!((0.037..0.038).contains(&avoidable(&settled).usd()));
}

#[test]
fn a_token_under_three_findings_is_avoidable_once() {
    let file = prose(2, 20_000);
    let work = [exchange("1", "read", PATH, &file), exchange("2", "read", PATH, &file)].concat();
    let call = |second, time: &str| {
        let first_prompt =
            [tool("read", "Reads."), system(&format!("{time} {}", prose(1, 1000))), user("Hi")];
        chat(1, second, GPT, &[&first_prompt[..], &work].concat()).read(0)
    };
    let settled =
        check(&[call(0, "10:01"), call(9, "10:02")], "repeated_tool_call oversized_tool_result cache_miss");
    // 35,000 tokens were needless at $2.50 a million, and 6,000 more could have been read at half that.
    assert!((0.0945..0.0960).contains(&settled.calls[1].avoidable.usd()), "{:?}", settled.calls[1].avoidable);
}

#[test]
fn the_same_error_three_times_is_a_loop_and_nothing_else() {
    let failing = [(PATH, "Error: no such file"); 4];
    check(&session(&[&failing[..2], &failing[..1]]), "error_loop");
    let fail_tools = |span: Span| if span.kind == SpanKind::Tool { span.failing("ENOENT") } else { span };
    let spans: Vec<Span> = session(&[&failing, &[]]).into_iter().map(fail_tools).collect();
    assert!(check(&spans, "error_loop").findings[0].message.contains("ENOENT"));
}

#[test]
fn many_retries_are_a_storm_and_one_is_not() {
    let attempts = |failures: u64| -> Vec<Span> {
        let call = |second| chat(1, second, GPT, &[user("Hi")]);
        let failed = |second| call(second).failing("429").facts(|facts| facts.usage = Usage::default());
        (0..failures).map(failed).chain([call(failures)]).collect()
    };
    check(&attempts(2), "");
    assert_eq!(check(&attempts(3), "retry_storm").findings[0].span_ids.len(), 3);
    check(&[chat(1, 0, GPT, &[user("Hi")]).facts(|facts| facts.resend_count = Some(4))], "retry_storm");
    let billed: Vec<Span> = attempts(3).into_iter().map(|span| span.billed(1000)).collect();
    let settled = check(&billed, "retry_storm");
    assert_eq!((settled.findings[0].wasted, avoidable(&settled)), (Some(Money(7_500_000)), Money(7_500_000)));
}

#[test]
fn a_prompt_near_the_window_is_reported_once() {
    let filled = |trace, model, tokens| chat(trace, trace.into(), model, &[]).billed(tokens);
    check(&[filled(1, GPT, 90_000), filled(2, CLAUDE, 250_000), filled(3, "mine", 900_000)], "");
    check(&[filled(1, GPT, 115_000), filled(2, GPT, 120_000)], "context_near_limit");
}

#[test]
fn a_secret_is_reported_once_and_never_quoted() {
    let key = format!("AKIA{}", "Q7".repeat(8));
    let settled = check(&session(&[&[(PATH, &format!("KEY={key}"))], &[]]), "secret_in_context");
    assert_eq!(
        settled.findings[0].message,
        "A secret (aws_access_key) was sent to the model in the result of read."
    );
    check(&session(&[&[(PATH, "[REDACTED:private_key:0a1b2c]")]]), "secret_in_context");
    check(&session(&[&[(PATH, "[REDACTED:email:0a1b2c] [REDACTED:custom_badge:0a1b2c]")]]), "");
}

#[test]
fn replies_are_judged() {
    let call = || chat(1, 0, GPT, &[tool("read", "Reads."), user("Hi")]);
    let ended = |reason: &str| call().facts(|facts| facts.finish_reason = Some(reason.to_owned()));
    let calling = |tool, arguments| exchange("1", tool, arguments, "")[0].clone();
    for (span, kinds) in [
        (ended("length").replying(calling("read", r#"{"pa"#)), "output_truncated"),
        (ended("length").facts(|facts| facts.max_output_tokens = Some(1)), ""),
        (call().facts(|facts| facts.max_output_tokens = Some(100)), "output_truncated"),
        (ended("refusal"), "refusal"),
        (ended("content_filter"), "refusal"),
        (ended("stop").replying(assistant("I’m sorry, but I can’t help with that.")), "refusal"),
        (ended("stop").replying(assistant("I can't help with that, but billing can.")), ""),
        (call().replying(calling("delete", PATH)), "invalid_tool_call"),
        (call().replying(calling("read", "{}")), "invalid_tool_call"),
        (call().replying(calling("read", r#"{"path":7}"#)), "invalid_tool_call"),
        (call().replying(calling("read", "path=a")), "invalid_tool_call"),
        (chat(1, 0, GPT, &[user("Hi")]).replying(calling("delete", PATH)), ""),
    ] {
        check(&[span], kinds);
    }
}

#[test]
fn a_schema_that_cannot_be_used_finds_no_fault() {
    for schema in [json!({"$ref": "#"}), json!({"$ref": "#/$defs/gone"}), json!({"type": "OBJECT"})] {
        let definition = Block {
            text: text(&json!({"name": "read", "parameters": schema}).to_string()),
            ..tool("read", "")
        };
        check(
            &[chat(1, 0, GPT, &[definition, user("Hi")])
                .replying(exchange("1", "read", PATH, "")[0].clone())],
            "",
        );
    }
}

#[test]
fn a_format_is_a_hint_but_a_parameter_named_format_is_checked() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    let properties = json!({"day": {"type": "string", "format": "date"}, "format": {"type": "string"}});
    let schema = json!({"name": "read", "parameters": {"$schema": draft_7, "properties": properties}});
    for (arguments, kinds) in [(r#"{"day":"today"}"#, ""), (r#"{"format":7}"#, "invalid_tool_call")] {
        let definition = Block { text: text(&schema.to_string()), ..tool("read", "") };
        let reply = exchange("1", "read", arguments, "")[0].clone();
        check(&[chat(1, 0, GPT, &[definition, user("Hi")]).replying(reply)], kinds);
    }
}

#[test]
fn unused_passages_are_a_guess_and_stay_out_of_the_avoidable_total() {
    let passages = [prose(1, 300), prose(2, 300)];
    let answered = |answer: &str| {
        let documents =
            passages.iter().map(|passage| Document { text: Some(text(passage)), ..Document::default() });
        let retrieval = Span {
            kind: SpanKind::Retrieval,
            name: "search".into(),
            documents: documents.collect(),
            ..span(1, 0)
        };
        [retrieval, chat(1, 1, GPT, &[user(&passages.join("\n"))]).replying(assistant(answer))]
    };
    check(&answered(&format!("{} {}", &passages[0][..60], &passages[1][..60])), "");
    let settled = check(&answered(&passages[0][..60]), "unused_retrieval");
    let finding = &settled.findings[0];
    assert!(finding.is_guess && finding.message.contains("search #2") && finding.wasted > Some(Money::ZERO));
    assert_eq!(avoidable(&settled), Money::ZERO);
}

#[test]
fn a_kind_is_muted_for_a_tool_or_an_agent() {
    let spans: Vec<Span> =
        session(&[&[(PATH, "same"), (PATH, "same")]]).into_iter().map(|span| span.by("coder")).collect();
    for (mute, is_muted) in [
        (json!({"kind": "repeated_tool_call", "tool": "read"}), true),
        (json!({"kind": "repeated_tool_call", "agent": "coder"}), true),
        (json!({"kind": "repeated_tool_call", "tool": "read", "agent": "other"}), false),
        (json!({"kind": "error_loop"}), false),
    ] {
        let settled = settle_with(&ledger(json!({"findings": {"mute": [mute]}})), &spans, true);
        assert_eq!(
            (settled.findings.is_empty(), avoidable(&settled) == Money::ZERO),
            (is_muted, is_muted),
            "{mute}"
        );
    }
}

#[test]
fn a_tool_is_unused_only_over_many_sessions() {
    let figures =
        [("used", 50, 1), ("new", 9, 0), ("idle", 10, 0), ("muted", 50, 0)].map(|(tool, sessions, uses)| {
            ToolUsage { tool: tool.into(), sessions, uses, ..ToolUsage::default() }
        });
    let findings = unused_tools(
        &ledger(json!({"findings": {"mute": [{"kind": "unused_tools", "tool": "muted"}]}})),
        &figures,
    );
    let found: Vec<_> = findings.iter().map(|finding| (finding.kind, finding.subject.as_str())).collect();
    assert_eq!(found, [(FindingKind::UnusedTools, "idle")]);
}
