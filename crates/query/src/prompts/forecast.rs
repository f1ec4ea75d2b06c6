//! What a version of a prompt would have cost on past traffic, and whether it breaks the cache.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use spanledger_cpu::compute;
use spanledger_ledger::{RecordedCall, Spending};
use spanledger_model::{BlockKind, Call, ContentHash, Filter, Money, Template};
use spanledger_store::{Measure, Selection};
use utoipa::ToSchema;

use super::{MAX_VERSIONS, narrowed, terms};
use crate::{Reader, Result};

const MAX_CALLS: usize = 1000;
const MAX_TEXT_BYTES: u64 = 32 << 20;
/// Tried on a call that follows no template of its own version.
const MAX_OTHER_TEMPLATES: usize = 10;
/// Two readings of the same calls that differ by less are one figure.
const MAX_SPREAD: f64 = 0.02;

/// A version as the traffic names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SeenVersion {
    pub name: Option<String>,
    pub version: String,
}

impl SeenVersion {
    pub(super) fn terms(&self) -> String {
        terms(Some(self.name.as_deref().unwrap_or_default()), &self.version)
    }
}

/// A version in the registry.
#[derive(Clone, Debug)]
pub struct KnownVersion {
    pub number: u32,
    pub template: Template,
    pub model: Option<String>,
    /// Where it was saved from traffic.
    pub seen_as: Option<SeenVersion>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CacheWarning {
    /// The variable or placeholder.
    pub variable: String,
    pub stable_tokens_after: u32,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Forecast {
    /// All the calls of this prompt in the period, whatever their version.
    pub calls: u64,
    pub actual_usd: Money,
    /// `actual_usd`, with each call changed as the replayed ones were on average. Null where none could be replayed,
    /// or where there is only a range.
    pub forecast_usd: Option<Money>,
    /// The lowest and the highest, where the recorded texts can be divided between their variables in several ways.
    pub range_usd: Option<[Money; 2]>,
    /// The latest calls, which were rebuilt with this version.
    pub replayed_calls: u64,
    /// Among the latest, those whose prompts were not recorded or follow no version in the registry.
    pub unmatched_calls: u64,
    /// Among the latest, those with no usage or no price.
    pub unpriced_calls: u64,
    pub before: Replayed,
    pub after: Replayed,
    /// The model that this version names, where it was used for calls whose version names another.
    pub model: Option<String>,
    /// They have no recorded value, so they count as empty, and as different in each call.
    pub unknown_variables: Vec<String>,
    pub warnings: Vec<CacheWarning>,
    /// The filter that finds the calls.
    pub q: String,
}

/// The replayed calls, added up.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Replayed {
    pub cost_usd: Money,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
}

impl From<Spending> for Replayed {
    fn from(Spending { cost, input_tokens, cache_read_tokens }: Spending) -> Self {
        Self { cost_usd: cost, input_tokens, cache_read_tokens }
    }
}

/// It counts tokens, so call it off the async threads.
pub fn cache_warnings(template: &Template) -> Vec<CacheWarning> {
    let describe = |warning: spanledger_ledger::CacheWarning| {
        let (name, tokens) = (&warning.name, warning.tokens_after);
        let part = if warning.is_placeholder {
            format!("The placeholder `{name}`")
        } else {
            format!("`{{{{{name}}}}}`")
        };
        let message = format!(
            "{part} stands ahead of {tokens} tokens of stable text. Whenever it changes, nothing after it can be read \
             from the cache. Move it behind that text."
        );
        CacheWarning { variable: warning.name, stable_tokens_after: tokens, message }
    };
    spanledger_ledger::cache_warnings(template).into_iter().map(describe).collect()
}

/// The calls that name this prompt, and those of the versions that were saved into it.
pub fn traffic_filter<'a>(name: &str, saved: impl IntoIterator<Item = &'a SeenVersion>) -> String {
    let others = saved.into_iter().filter(|seen| seen.name.as_deref() != Some(name));
    let others: String = others.map(|seen| format!(" OR ({})", seen.terms())).collect();
    let own = Filter::term("prompt", name);
    if others.is_empty() { own } else { format!("({own}{others})") }
}

/// `versions` are all those of the prompt, oldest first.
pub async fn forecast(
    reader: &Reader,
    period: &Selection,
    name: &str,
    versions: Vec<KnownVersion>,
    candidate: KnownVersion,
) -> Result<Forecast> {
    let period = &reader.store.measures.live_unless_asked(period).await?;
    let filter = traffic_filter(name, versions.iter().filter_map(|known| known.seen_as.as_ref()));
    let (selection, q) = (narrowed(period, &filter)?, period.filter.and(&filter));
    let measures = &reader.store.measures;
    let (totals, mut calls) = tokio::try_join!(
        measures.prompt_versions(
            &selection,
            &[Measure::ModelCalls, Measure::UnpricedCalls, Measure::Cost],
            MAX_VERSIONS
        ),
        measures.latest_calls(&selection, MAX_CALLS)
    )?;
    // A filter ignores case, and the registry does not.
    let is_own = |seen_name: &Option<String>| {
        let mut saved = versions.iter().filter_map(|known| known.seen_as.as_ref());
        seen_name.as_deref() == Some(name) || saved.any(|seen| seen.name == *seen_name)
    };
    calls.retain(|call| is_own(&call.context.prompt_name));
    let hashes = texts_of_the_latest(&mut calls);
    let texts = reader.store.contents.texts(&selection.project, hashes).await?;
    let total = |measure| -> f64 {
        totals.iter().filter(|seen| is_own(&seen.name)).filter_map(|seen| seen.figures.get(measure)).sum()
    };
    let (all_calls, actual) = (total(Measure::ModelCalls) as u64, total(Measure::Cost));
    let priced_calls = total(Measure::ModelCalls) - total(Measure::UnpricedCalls);

    let (ledger, name) = (reader.ledger(), name.to_owned());
    let replay = move || {
        let recorded: Vec<RecordedCall> =
            calls.iter().map(|call| recorded(call, &name, &versions, &candidate)).collect();
        let change = ledger.change_prompt(&recorded, &candidate.template, &texts);
        let (model, before) = (recorded.iter().find_map(|call| call.model), change.before.cost);
        let scaled = |after: Money| match change.calls {
            0 => None,
            replayed if replayed == all_calls => Some(after),
            // Another model changes the price of every token. Another text changes each call by about the same sum.
            _ if model.is_some() => {
                (before > Money::ZERO).then(|| Money::from_usd(actual * after.usd() / before.usd()))
            }
            replayed => Some(Money::from_usd(
                (actual + (after - before).usd() / replayed as f64 * priced_calls).max(0.0),
            )),
        };
        let (first, other) = (scaled(change.after.cost), scaled(change.other_cost_after));
        let range_usd = first.zip(other).map(|(first, other)| [first.min(other), first.max(other)]);
        let range_usd = range_usd.filter(|[low, high]| low.usd() < high.usd() * (1.0 - MAX_SPREAD));
        Forecast {
            calls: all_calls,
            actual_usd: Money::from_usd(actual),
            forecast_usd: first.filter(|_| range_usd.is_none()),
            range_usd,
            replayed_calls: change.calls,
            unmatched_calls: change.unmatched_calls,
            unpriced_calls: change.unpriced_calls,
            before: change.before.into(),
            after: change.after.into(),
            model: model.map(str::to_owned),
            unknown_variables: change.unknown_variables.into_iter().collect(),
            warnings: cache_warnings(&candidate.template),
            q,
        }
    };
    Ok(compute(replay).await?)
}

/// Drops the earlier calls, if their texts would take too much memory.
fn texts_of_the_latest(calls: &mut Vec<Call>) -> HashSet<ContentHash> {
    let (mut hashes, mut bytes, mut first_kept) = (HashSet::default(), 0, calls.len());
    while first_kept > 0 && bytes < MAX_TEXT_BYTES {
        first_kept -= 1;
        for block in calls[first_kept].prompt.iter().filter(|block| block.kind == BlockKind::Text) {
            if hashes.insert(block.text.hash) {
                bytes += u64::from(block.text.bytes);
            }
        }
    }
    calls.drain(..first_kept);
    hashes
}

fn recorded<'a>(
    call: &'a Call,
    name: &str,
    versions: &'a [KnownVersion],
    candidate: &'a KnownVersion,
) -> RecordedCall<'a> {
    let seen = SeenVersion {
        name: call.context.prompt_name.clone(),
        version: call.context.prompt_version.clone().unwrap_or_default(),
    };
    let saved = versions.iter().rfind(|known| known.seen_as.as_ref() == Some(&seen));
    let numbered = versions
        .iter()
        .find(|known| seen.name.as_deref() == Some(name) && known.number.to_string() == seen.version);
    let own = numbered.or(saved);
    // The text of another version may fit a part of this one, and the rest would then count as the app's.
    let others = versions.iter().rev().take(if own.is_some() { 0 } else { MAX_OTHER_TEMPLATES });
    RecordedCall {
        call,
        templates: own.into_iter().chain(others).map(|known| &known.template).collect(),
        replaces_system_prompt: saved.is_some(),
        model: candidate.model.as_deref().filter(|model| {
            let so_far = [
                own.and_then(|own| own.model.as_deref()),
                call.facts.request_model.as_deref(),
                call.model.as_deref(),
            ];
            !so_far.contains(&Some(*model)) && own.is_none_or(|own| own.number != candidate.number)
        }),
    }
}
