//! What the fields of OpenAI's and Anthropic's exports mean. The only place that knows their names.

use std::collections::BTreeMap;
use std::time::Duration;

use spanledger_model::{Money, Timestamp};
use spanledger_store::Bucket;

use super::cells::Notation;
use super::lines::{Amounts, Export, ExportKind, Item, LineKey, Provider, TokenKind, Tokens};
use super::records::{self, Record, Records, TIME_FIELDS};
use crate::{Result, invalid};

const DAY: Duration = Duration::from_hours(24);
const MAX_LINES: usize = 200_000;
const END_FIELDS: [&str; 3] = ["end_time", "end_time_iso", "ending_at"];
const MODEL: [&str; 2] = ["model_version", "model"];
const DOLLARS: [&str; 2] = ["cost_usd", "amount_value"];
const CENTS: [&str; 2] = ["cost.amount", "amount"];
const ANTHROPIC_TOKENS: [(TokenKind, [&str; 2]); 5] = [
    (TokenKind::Uncached, ["usage_input_tokens_no_cache", "uncached_input_tokens"]),
    (TokenKind::CacheRead, ["usage_input_tokens_cache_read", "cache_read_input_tokens"]),
    (
        TokenKind::CacheWrite,
        ["usage_input_tokens_cache_write_5m", "cache_creation.ephemeral_5m_input_tokens"],
    ),
    (
        TokenKind::LongCacheWrite,
        ["usage_input_tokens_cache_write_1h", "cache_creation.ephemeral_1h_input_tokens"],
    ),
    (TokenKind::Output, ["usage_output_tokens", "output_tokens"]),
];

/// The export, and what its reader should know.
pub(super) fn read(bytes: &[u8]) -> Result<(Export, Vec<String>)> {
    let records = records::read(bytes)?;
    let ((provider, kind), notation) = (identify(&records)?, Notation::of(&records));
    let mut warnings = Vec::new();
    let (mut lines, mut periods) = (BTreeMap::<LineKey, Amounts>::new(), Vec::new());
    for record in records.all.iter().filter(|record| record.values().next().is_some()) {
        if is_sum_or_note(record, &notation) {
            warnings.push(format!(
                "{} has no date, and was skipped as a total or a note.",
                record.place.replacen('l', "L", 1)
            ));
            continue;
        }
        let missing = || invalid(format!("In {}, the date is missing. Fill it in.", record.place));
        let start = notation.time(record, &TIME_FIELDS)?.ok_or_else(missing)?;
        periods.push((start, notation.time(record, &END_FIELDS)?));
        let mut key = key_of(record, start);
        let amounts = match (provider, kind) {
            (Provider::Anthropic, ExportKind::Usage) => anthropic_usage(record, &notation)?,
            (Provider::OpenAi, ExportKind::Usage) => openai_usage(record, &notation)?,
            (_, ExportKind::Cost) => cost(record, &notation, &mut key)?,
        };
        if let Some(amounts) = amounts {
            *lines.entry(key).or_default() += Amounts { rows: 1, ..amounts };
        } else if !key.model.is_empty() || !record.text(&["line_item"]).is_empty() {
            return Err(invalid(format!(
                "In {}, the cost or the tokens are missing. Fill them in.",
                record.place
            )));
        }
    }
    if lines.len() > MAX_LINES {
        return Err(invalid(format!(
            "The file has more than {MAX_LINES} different lines. Export it by day, or in parts."
        )));
    }
    if lines.is_empty() {
        return Err(empty_export());
    }
    warnings.truncate(5);
    warnings.extend(
        records.has_more.then(|| "The API has another page (`has_more`). Upload that too.".to_owned()),
    );
    let is_anthropic_csv = provider == Provider::Anthropic && records.delimiter.is_some();
    let (from, to, day_start) = covered_time(&periods);
    Ok((
        Export { provider, kind, is_anthropic_csv, from, to, day_start, lines: lines.into_iter().collect() },
        warnings,
    ))
}

fn empty_export() -> crate::QueryError {
    invalid("The export is empty: it has no usage and no cost. Export a period in which the API was used.")
}

fn identify(records: &Records) -> Result<(Provider, ExportKind)> {
    let has = |names: &[&str]| records.all.iter().any(|record| names.iter().any(|name| record.has(name)));
    let provider =
        if has(&["usage_date_utc", "starting_at"]) { Provider::Anthropic } else { Provider::OpenAi };
    let (input, output): (&[&str], &[&str]) = match provider {
        Provider::Anthropic => (&ANTHROPIC_TOKENS[0].1, &ANTHROPIC_TOKENS[4].1),
        Provider::OpenAi => (&["input_tokens"], &["input_tokens"]),
    };
    let has_only_times = |record: &Record| record.values().count() <= TIME_FIELDS.len();
    match (has(&DOLLARS) || has(&CENTS), has(input) && has(output)) {
        (true, _) => Ok((provider, ExportKind::Cost)),
        (false, true) => Ok((provider, ExportKind::Usage)),
        _ if records.all.iter().all(has_only_times) && !has(&MODEL) => Err(empty_export()),
        _ => Err(invalid(format!(
            "The file has no column of costs, such as `cost_usd` or `amount_value`, and not both input and output tokens, such as `{}`. Upload the export with all its columns.",
            input[0]
        ))),
    }
}

/// A spreadsheet's row of totals, or a remark below the table.
fn is_sum_or_note(record: &Record, notation: &Notation) -> bool {
    let is_total = record.values().any(|value| {
        value.to_lowercase().split(' ').any(|word| word.trim_end_matches(':').ends_with("total"))
    });
    let names_something = !record.text(&MODEL).is_empty() || !record.text(&["line_item"]).is_empty();
    let has_time = notation.time(record, &TIME_FIELDS).is_ok_and(|time| time.is_some());
    let has_no_digit = !record.text(&TIME_FIELDS).starts_with(|letter: char| letter.is_ascii_digit());
    !has_time && (is_total || (!names_something && has_no_digit))
}

/// From, to, and when a day begins. An export that gives no ends covers whole days.
fn covered_time(periods: &[(Timestamp, Option<Timestamp>)]) -> (Timestamp, Timestamp, Timestamp) {
    let from = periods
        .iter()
        .map(|(start, end)| if end.is_some() { *start } else { Bucket::Day.start_of(*start) })
        .min();
    let to = periods.iter().map(|(start, end)| end.unwrap_or_else(|| Bucket::Day.end_of(*start))).max();
    let whole_day = periods.iter().find(|(start, end)| *end == Some(*start + DAY));
    (from.unwrap_or_default(), to.unwrap_or_default(), whole_day.map_or(Timestamp::MIN, |(start, _)| *start))
}

fn key_of(record: &Record, start: Timestamp) -> LineKey {
    let lower = |names: &[&str]| record.text(names).to_lowercase();
    let is_batch = ["true", "1", "yes", "wahr", "vrai"].contains(&lower(&["batch"]).as_str())
        || lower(&["usage_type"]).contains("batch");
    let window = lower(&["context_window"]);
    LineKey {
        start,
        model: lower(&MODEL),
        workspace: record.text(&["workspace", "workspace_id", "project_id"]).to_owned(),
        api_key: record.text(&["api_key", "api_key_id"]).to_owned(),
        tier: if is_batch { "batch".into() } else { lower(&["service_tier"]) },
        speed: lower(&["speed"]),
        region: lower(&["inference_geo"]),
        is_long_context: window.contains('>') || window.contains("1m"),
        item: Item::Unnamed,
    }
}

/// `None` for a row of blanks.
fn anthropic_usage(record: &Record, notation: &Notation) -> Result<Option<Amounts>> {
    let mut tokens = None;
    for (kind, names) in ANTHROPIC_TOKENS {
        if let Some(count) = notation.count(record, &names)? {
            tokens = Some(tokens.unwrap_or(Tokens::default()).with(kind, count));
        }
    }
    let web_searches =
        notation.count(record, &["web_search_count", "server_tool_use.web_search_requests"])?.unwrap_or(0);
    let requests = notation.count(record, &["requests"])?;
    Ok(tokens.map(|_| Amounts { requests, tokens, web_searches, ..Amounts::default() }))
}

/// Its input includes cache reads and writes, and audio.
fn openai_usage(record: &Record, notation: &Notation) -> Result<Option<Amounts>> {
    let count = |name| notation.count(record, &[name]).map(Option::unwrap_or_default);
    let Some(input) = notation.count(record, &["input_tokens"])? else { return Ok(None) };
    let (read, long) = (count("input_cached_tokens")?, count("input_cache_write_12h_tokens")?);
    let written = count("input_cache_write_tokens")?.max(count("input_cache_write_30m_tokens")? + long);
    let (audio_input, audio_output) = (count("input_audio_tokens")?, count("output_audio_tokens")?);
    if read + written > input {
        return Err(invalid(format!(
            "In {}, more tokens are cached than `input_tokens` has. Upload the provider's own file.",
            record.place
        )));
    }
    let uncached = input - read - written;
    let tokens = Tokens::default()
        .with(TokenKind::Uncached, uncached.saturating_sub(audio_input))
        .with(TokenKind::AudioInput, audio_input.min(uncached))
        .with(TokenKind::CacheRead, read)
        .with(TokenKind::CacheWrite, written - long)
        .with(TokenKind::LongCacheWrite, long)
        .with(TokenKind::Output, count("output_tokens")?.saturating_sub(audio_output))
        .with(TokenKind::AudioOutput, audio_output);
    Ok(Some(Amounts {
        requests: notation.count(record, &["num_model_requests"])?,
        tokens: Some(tokens),
        ..Amounts::default()
    }))
}

fn cost(record: &Record, notation: &Notation, key: &mut LineKey) -> Result<Option<Amounts>> {
    let currency = record.text(&["amount_currency", "cost.currency", "currency"]);
    if !currency.is_empty() && !currency.eq_ignore_ascii_case("usd") {
        return Err(invalid(format!(
            "In {}, the currency is `{currency}`. Only US dollars can be compared.",
            record.place
        )));
    }
    let money = |dollars: &[&str], cents: &[&str]| -> Result<Option<Money>> {
        let from_cents = notation.amount(record, cents)?.map(|cents| cents / 100.0);
        Ok(notation.amount(record, dollars)?.or(from_cents).map(Money::from_usd))
    };
    let Some(cost) = money(&DOLLARS, &CENTS)? else { return Ok(None) };
    describe_item(record, key);
    let mut tokens = None;
    if let Item::Tokens(kind) = key.item
        && record.text(&["quantity_unit"]).eq_ignore_ascii_case("tokens")
    {
        tokens = notation.count(record, &["quantity"])?.map(|count| Tokens::default().with(kind, count));
    }
    let list_cost = money(&["list_price_usd"], &["cost.list_amount"])?;
    Ok(Some(Amounts { cost: Some(cost), list_cost, tokens, ..Amounts::default() }))
}

/// OpenAI's `line_item` is such as `batch api | gpt-4o audio, cached input`, or a fee's name.
fn describe_item(record: &Record, key: &mut LineKey) {
    let (line_item, cost_type) =
        (record.text(&["line_item"]).to_lowercase(), record.text(&["cost_type"]).to_lowercase());
    let mut words = format!("{} {line_item}", record.text(&["token_type"]).to_lowercase());
    if let Some((subject, kind)) =
        line_item.rsplit_once(',').filter(|(_, kind)| token_kind(kind).is_some() || kind.contains("context"))
    {
        let (prefix, named) = subject.rsplit_once('|').unwrap_or(("", subject));
        if key.model.is_empty() {
            named
                .split([' ', ','])
                .find(|word| !word.is_empty())
                .unwrap_or_default()
                .clone_into(&mut key.model);
        }
        let qualifiers =
            format!("{prefix} {} {kind}", named.trim().split_once([' ', ',']).map_or("", |(_, rest)| rest));
        if let Some(tier) = ["batch", "flex", "priority"].into_iter().find(|tier| qualifiers.contains(tier)) {
            key.tier = tier.into();
        }
        key.is_long_context |= qualifiers.contains("long context");
        words = qualifiers;
    }
    let is_fee = !cost_type.is_empty() && !cost_type.starts_with("token");
    key.item = match token_kind(&words) {
        _ if is_fee => Item::Fee(cost_type.replace('_', " ")),
        Some(kind) if !key.model.is_empty() => Item::Tokens(kind),
        _ if line_item.is_empty() || line_item == key.model => Item::Unnamed,
        // Embeddings have one kind of token, so their line names only the model.
        _ if line_item.contains("embedding") && !line_item.contains(' ') => {
            key.model = line_item;
            Item::Tokens(TokenKind::Uncached)
        }
        _ => Item::Fee(line_item),
    };
}

fn token_kind(words: &str) -> Option<TokenKind> {
    let has = |any: &[&str]| any.iter().any(|word| words.contains(word));
    Some(match () {
        () if has(&["write", "creation"]) && has(&["1h", "12h"]) => TokenKind::LongCacheWrite,
        () if has(&["write", "creation"]) => TokenKind::CacheWrite,
        () if has(&["cache"]) && !has(&["no_cache", "uncached"]) => TokenKind::CacheRead,
        () if has(&["output"]) && has(&["audio"]) => TokenKind::AudioOutput,
        () if has(&["output"]) => TokenKind::Output,
        () if has(&["input"]) && has(&["audio"]) => TokenKind::AudioInput,
        () if has(&["input"]) => TokenKind::Uncached,
        () => return None,
    })
}
