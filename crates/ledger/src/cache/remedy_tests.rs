//! Losses that recur, and the cause that a person would give for a miss.

use spanledger_model::{Block, CacheOutcome, Culprit, Money, Span};

use crate::scenario::*;

fn question(number: u8, system_tokens: u32) -> Vec<Block> {
    vec![system(&prose(1, system_tokens)), user(&format!("Question {number}?"))]
}

/// `calls` independent questions, so many seconds apart, in one session or in one each.
fn series(
    model: &str,
    calls: u8,
    pause: u64,
    one_session: bool,
    usage: impl Fn(Span, u64) -> Span,
) -> Settled {
    let call = |number: u8| {
        let prompt = question(number, 6000);
        let session = if one_session { "s".to_owned() } else { format!("s{number}") };
        usage(chat(number, u64::from(number) * pause, model, &prompt), size(&prompt)).in_session(&session)
    };
    settle(&(1..=calls).map(call).collect::<Vec<_>>())
}

fn avoidable(settled: &Settled) -> f64 {
    settled.calls.iter().map(|call| call.avoidable).sum::<Money>().usd()
}

#[test]
fn writing_all_and_reading_nothing_is_a_missing_breakpoint() {
    for model in [CLAUDE, "gpt-5.6"] {
        for one_session in [true, false] {
            let settled = series(model, 3, 30, one_session, |call, input| call.cache(0, input));
            assert_eq!(settled.calls[2].cache.outcome, CacheOutcome::NotRequested, "{model}");
            let [finding] = &settled.findings[..] else { panic!("{:?}", settled.findings) };
            assert_eq!(finding.subject, "No breakpoint after the shared part");
            assert!(finding.fix.contains(if model == CLAUDE {
                "cache_control"
            } else {
                "prompt_cache_breakpoint"
            }));
            assert!(avoidable(&settled) > 0.0);
        }
    }
}

#[test]
fn a_breakpoint_that_is_there_is_not_called_missing() {
    let marked = |call: Span, input| call.cache(0, input).with(|span| span.prompt[0].cache_breakpoint = true);
    let settled = series(CLAUDE, 2, 30, false, marked);
    assert_eq!((settled.calls[1].cache.outcome, settled.findings.len()), (CacheOutcome::Unknown, 0));
}

#[test]
fn a_pause_that_the_long_lifetime_would_bridge_saves_what_that_costs_less() {
    for one_session in [true, false] {
        let settled = series(CLAUDE, 40, 720, one_session, |call, _| call.billed(6010).cache(0, 6000));
        let [finding] = &settled.findings[..] else { panic!("{:?}", settled.findings) };
        // 40 writes at $3.75, against one at $6 and 39 reads at $0.30.
        let saving = 6000.0 * (40.0 * 3.75 - 6.0 - 39.0 * 0.3) / 1e6;
        assert!((finding.wasted.unwrap().usd() - saving).abs() < 0.002, "{finding:?}");
        assert!((avoidable(&settled) - saving).abs() < 0.002);
        assert!(finding.fix.contains("1-hour") && finding.message.contains("12 minutes"));
    }
    assert!(series(CLAUDE, 3, 7200, false, |call, _| call.billed(6010).cache(0, 6000)).findings.is_empty());
}

#[test]
fn caching_that_was_never_asked_for_is_a_finding_once_it_would_pay() {
    let uncached = |calls, pause| series(CLAUDE, calls, pause, false, |call, _| call.cache(0, 0)).findings;
    assert_eq!(uncached(2, 30)[0].subject, "No cache breakpoint");
    assert!(uncached(2, 720).is_empty());
    assert!(uncached(5, 720)[0].fix.contains("1-hour"));
}

#[test]
fn the_recent_call_with_reordered_tools_is_the_cause_and_not_an_old_one_on_another_model() {
    let (read, write) = (tool("read", &prose(2, 300)), tool("write", &prose(3, 300)));
    let first = [&[read.clone(), write.clone()][..], &question(1, 2000)].concat();
    let second =
        [&[write, read][..], &question(1, 2000), &[assistant(&prose(4, 400)), user("And then?")]].concat();
    let spans = [
        chat(1, 0, "gpt-4.1", &second).read(0),
        chat(2, 2074, GPT, &first).read(0),
        chat(3, 2100, GPT, &second).read(0),
    ];
    let cache = &settle(&spans).calls[2].cache;
    assert_eq!(
        cache.change.as_ref().map(|change| change.culprit),
        Some(Culprit::ToolsReordered),
        "{cache:?}"
    );
}

#[test]
fn a_change_is_not_blamed_for_the_unchanged_tokens_before_it() {
    let prompt = |seed| {
        vec![system(&prose(1, 1640)), user(&prose(seed, 100)), assistant(&prose(8, 400)), user("Why?")]
    };
    let after =
        |pause| settle(&[chat(1, 0, GPT, &prompt(5)).read(0), chat(2, pause, GPT, &prompt(6)).read(0)]);
    assert_eq!(after(37 * 60).calls[1].cache.outcome, CacheOutcome::Expired);
    let soon = after(20);
    assert_eq!(soon.calls[1].cache.outcome, CacheOutcome::PrefixChanged);
    assert!(soon.findings[0].wasted.unwrap().0 * 3 < soon.calls[1].cache.lost.unwrap().0);
}

#[test]
fn a_missing_breakpoint_and_a_long_pause_get_both_fixes() {
    let unmarked = series(CLAUDE, 10, 720, false, |call, input| call.cache(0, input));
    assert_eq!(unmarked.calls[1].cache.outcome, CacheOutcome::Expired);
    assert!(unmarked.findings[0].message.contains("only if a cache breakpoint"), "{:?}", unmarked.findings);

    let settled = series(CLAUDE, 10, 720, false, |mut call, input| {
        call.prompt[1].cache_breakpoint = true;
        call.cache(0, input)
    });
    let [finding] = &settled.findings[..] else { panic!("{:?}", settled.findings) };
    assert_eq!(finding.subject, "No breakpoint after the shared part");
    assert!(finding.fix.contains("cache_control") && finding.fix.contains("1-hour"), "{}", finding.fix);
}

#[test]
fn the_saving_of_a_first_breakpoint_allows_for_the_write() {
    let settled = series(CLAUDE, 3, 30, false, |call, _| call.cache(0, 0));
    // Three prompts at $3, against one write at $3.75 and two reads at $0.30.
    let saving = 6000.0 * (3.0 * 3.0 - 3.75 - 2.0 * 0.3) / 1e6;
    assert!((settled.findings[0].wasted.unwrap().usd() - saving).abs() < 0.0005, "{:?}", settled.findings);
}
