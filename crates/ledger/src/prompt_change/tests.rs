use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{Block, ContentHash, Project, Role, TemplateMessage, TextRef, Timestamp, TraceLedger};

use super::*;
use crate::{LedgerConfig, count_tokens};

/// Per million tokens: 3 for input, 3.75 written, 0.30 read.
const CLAUDE: &str = "claude-sonnet-4-5";
/// 2.50 for input, 1.25 read.
const GPT: &str = "gpt-4o";
const CALLS: u64 = 10;

fn rules() -> String {
    "Be kind to each customer. ".repeat(400)
}

fn chat(system: &str) -> Template {
    let message =
        |role: &str, content: &str| TemplateMessage::Message { role: role.into(), content: content.into() };
    let history = TemplateMessage::Placeholder { placeholder: "history".into() };
    Template::Chat(vec![
        message("system", system),
        history,
        message("user", "Asked by {{user}}: {{question}}"),
    ])
}

type Texts = HashMap<ContentHash, Arc<str>>;

/// Ten calls of ten users. With `is_cached`, the first writes the system prompt and the others read it.
fn record(
    model: &str,
    is_cached: bool,
    old_system: &str,
    minute_of: fn(u64) -> u64,
    texts: &mut Texts,
) -> Vec<Call> {
    let mut calls = Vec::new();
    for number in 0..CALLS {
        let system = Template::fill(old_system, |_| {
            Some(["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo"][number as usize])
        });
        let question = format!("Asked by user{number}: Where is order {number}?");
        let prompt = [(Role::System, system), (Role::User, question)].map(|(role, text)| {
            let hash = ContentHash::of(&Project::default(), text.as_bytes());
            let reference = TextRef { hash, bytes: text.len() as u32, tokens: count_tokens(&text) };
            texts.insert(hash, text.into());
            Block { role, text: reference, ..Block::default() }
        });
        let cached = if is_cached { u64::from(prompt[0].text.tokens) } else { 0 };
        let usage = Usage {
            input_tokens: Some(prompt.iter().map(|block| u64::from(block.text.tokens)).sum()),
            cache_read_tokens: Some(if number > 0 { cached } else { 0 }),
            cache_write_tokens: (model == CLAUDE && number == 0).then_some(cached),
            output_tokens: Some(0),
            ..Usage::default()
        };
        let start = "2026-03-01T09:00:00Z".parse::<Timestamp>().unwrap()
            + Duration::from_secs(60 * minute_of(number));
        calls.push(Call {
            start,
            model: Some(model.into()),
            usage,
            prompt: prompt.into(),
            ..Call::default()
        });
    }
    let mut ledgers = [TraceLedger { calls, ..TraceLedger::default() }];
    ledger().price_calls(&mut ledgers);
    std::mem::take(&mut ledgers[0].calls)
}

fn ledger() -> Ledger {
    Ledger::new(LedgerConfig::default(), None).unwrap()
}

fn replay(calls: &[Call], old: &[Template], new: &Template, texts: &Texts) -> PromptChange {
    let recorded = |call| RecordedCall {
        call,
        templates: old.iter().collect(),
        replaces_system_prompt: false,
        model: None,
    };
    ledger().change_prompt(&Vec::from_iter(calls.iter().map(recorded)), new, texts)
}

/// Of calls that are a minute apart.
fn change(model: &str, is_cached: bool, old_system: &str, new: &Template) -> PromptChange {
    let mut texts = Texts::default();
    let calls = record(model, is_cached, old_system, |number| number, &mut texts);
    replay(&calls, &[chat(old_system)], new, &texts)
}

fn assert_near(cost: Money, tokens_times_rate: f64) {
    assert!(
        (cost.usd() * 1e6 / tokens_times_rate - 1.0).abs() < 0.02,
        "{cost:?} against {tokens_times_rate}"
    );
}

#[test]
fn the_same_prompt_costs_what_was_billed() {
    for (model, is_cached) in [(CLAUDE, true), (CLAUDE, false), (GPT, true), (GPT, false)] {
        let same = change(model, is_cached, &rules(), &chat(&rules()));
        assert_eq!((same.calls, same.after), (CALLS, same.before), "{model}");
    }
}

#[test]
fn a_variable_ahead_of_the_rules_loses_every_read() {
    let (early, tokens) =
        (chat(&format!("For {{{{user}}}}. {}", rules())), f64::from(count_tokens(&rules())));
    for (model, rate) in [(CLAUDE, 3.75), (GPT, 2.5)] {
        let worse = change(model, true, &rules(), &early);
        assert_eq!(worse.after.cache_read_tokens, 0, "{model}");
        assert_near(worse.after.cost, 10.0 * tokens * rate);
    }
    let warnings = cache_warnings(&early);
    assert_eq!(warnings.iter().map(|warning| &*warning.name).collect::<Vec<_>>(), ["user"]);
    assert!(cache_warnings(&chat(&rules())).is_empty());
}

#[test]
fn moving_a_variable_to_the_end_wins_the_reads_back() {
    let better =
        change(GPT, false, &format!("{{{{name}}}} {}", rules()), &chat(&format!("{} {{{{name}}}}", rules())));
    assert_near(better.after.cost, f64::from(count_tokens(&rules())) * (2.5 + 9.0 * 1.25));
}

#[test]
fn longer_rules_are_written_once_and_then_read() {
    let longer = change(CLAUDE, true, &rules(), &chat(&rules().repeat(2)));
    let added = f64::from(count_tokens(&rules()));
    assert_near(longer.after.cost - longer.before.cost, added * (3.75 + 9.0 * 0.3));
}

#[test]
fn a_variable_that_was_never_recorded_is_named() {
    let unknown = change(GPT, true, &rules(), &chat(&format!("{} {{{{city}}}}", rules())));
    assert_eq!(Vec::from_iter(unknown.unknown_variables), ["city"]);
}

#[test]
fn the_cache_lives_as_long_as_the_billed_reads_show() {
    let (early, stable) = (format!("{{{{name}}}} {}", rules()), u64::from(count_tokens(&rules())));
    for (was_cached, reads) in [(true, 19), (false, 0)] {
        let mut texts = Texts::default();
        let mut calls = record(GPT, was_cached, &rules(), |number| 30 * number, &mut texts);
        calls.extend(record(GPT, false, &early, |number| 300 + 30 * number, &mut texts));
        let reverted = replay(&calls, &[chat(&early), chat(&rules())], &chat(&rules()), &texts);
        assert_eq!((reverted.after.cache_read_tokens + stable / 2) / stable, reads);
    }
}
