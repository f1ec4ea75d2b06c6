//! The rules of the cache that a whole bill would hide. The integration tests compare bills.

use spanledger_model::Span;

use super::*;
use crate::scenario::{CLAUDE, GPT, SpanExt, chat, ledger, prose, settle, system, user};

fn simulate(spans: &[Span], scenario: Scenario) -> Vec<Result<Outcome, LeftOut>> {
    let simulated =
        Simulation::new(&[scenario]).advance(&ledger(serde_json::json!({})), &settle(spans).calls);
    simulated.into_iter().map(|mut call| call.changed.remove(0)).collect()
}

/// Calls with one prompt, each of which wrote all of it to the cache.
fn cold_calls(tokens: u32, seconds: &[u64]) -> Vec<Span> {
    let prompt = [system(&prose(1, tokens)), user("Go on.")];
    (1..).zip(seconds).map(|(trace, second)| chat(trace, *second, CLAUDE, &prompt).read(0)).collect()
}

fn which_read(spans: &[Span], scenario: Scenario) -> Vec<bool> {
    let outcomes = simulate(spans, scenario).into_iter();
    outcomes.map(|outcome| outcome.unwrap().usage.cache_read_tokens > Some(0)).collect()
}

fn for_an_hour() -> Scenario {
    Scenario { cache_lifetime: Some(CacheLifetime::OneHour), ..Scenario::default() }
}

#[test]
fn a_read_renews_an_entry_and_a_long_pause_ends_it() {
    let spans = cold_calls(2000, &[0, 3000, 6000, 9700]);
    assert_eq!(which_read(&spans, Scenario::default()), [false; 4]);
    assert_eq!(which_read(&spans, for_an_hour()), [false, true, true, false]);
}

#[test]
fn a_call_cannot_read_what_one_beside_it_is_still_writing() {
    let mut spans = cold_calls(2000, &[0, 0, 1]);
    spans[1] = spans[1].clone().facts(|facts| facts.usage.output_tokens = Some(77));
    assert_eq!(which_read(&spans, for_an_hour()), [false, false, true]);
}

#[test]
fn another_model_has_its_own_minimum_and_window() {
    let on = |model: &str| Scenario { model: Some(model.into()), ..for_an_hour() };
    assert_eq!(which_read(&cold_calls(2000, &[0, 600]), on("claude-haiku-4-5")), [false, false]);
    assert_eq!(which_read(&cold_calls(5000, &[0, 600]), on("claude-haiku-4-5")), [false, true]);
    assert_eq!(simulate(&cold_calls(20_000, &[0]), on("gpt-4")), [Err(LeftOut::ExceedsWindow)]);
}

#[test]
fn nothing_is_promised_about_a_cache_that_the_library_does_not_report() {
    let call = chat(1, 0, GPT, &[system(&prose(1, 2000)), user("Go on.")]);
    let fixed = Scenario { fix_cache_misses: true, ..Scenario::default() };
    assert_eq!(simulate(&[call], fixed), [Err(LeftOut::NoCacheCounts)]);
}
