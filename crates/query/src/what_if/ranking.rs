//! The changes that would save most, for each agent, with no input.

use std::cmp::Reverse;

use serde::Serialize;
use spanledger_ledger::{CacheLifetime, Compaction, Ledger, Scenario};
use spanledger_model::{Filter, Money, Timestamp, Zone};
use spanledger_store::{Dimension, Grouping, Selection, UsageKey};
use utoipa::ToSchema;

use super::walk::{Walk, walk};
use super::{Changes, Fit, Sample, WhatIf};
use crate::spreadsheet::{csv_file, dollars, guarded, headings, number};
use crate::{Reader, Result};

const MAX_AGENTS: usize = 12;
const MAX_MODEL_ROWS: usize = 1_000;
/// Shared among the agents, since each call is simulated once for each change.
const MAX_CALLS: u64 = 24_000;
/// Of an agent's cost. Less is within the simulator's own error.
const MIN_SAVING_SHARE: f64 = 0.005;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = WhatIfRanking)]
pub struct Ranking {
    /// The most expensive first.
    pub agents: Vec<AgentSavings>,
    /// There are more than twelve. Filter to see others.
    pub has_more: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AgentSavings {
    pub service: Option<String>,
    pub agent: Option<String>,
    /// The filter that finds its calls.
    pub q: String,
    /// The one that costs most.
    pub model: Option<String>,
    pub actual_usd: Money,
    pub calls: u64,
    pub fit: Fit,
    /// The largest first. Each stands alone, so they don't add up.
    pub savings: Vec<Saving>,
    /// The cache, the tools and their results, simulated together. Null where fewer than two of them save anything.
    pub together: Option<Saving>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Saving {
    pub title: String,
    /// The body of its what-if.
    pub changes: Changes,
    pub saving_usd: Money,
    pub calls_left_out: u64,
    /// What it may cost besides money.
    pub trade_off: Option<&'static str>,
    pub sample: Option<Sample>,
}

struct Agent {
    service: Option<String>,
    name: Option<String>,
    model: Option<String>,
    cost: Money,
}

/// Eval traffic is left out unless the filter names it.
pub async fn rank(reader: &Reader, asked: &Selection) -> Result<Ranking> {
    let selection = &reader.store.measures.live_unless_asked(asked).await?;
    let (mut agents, unused) = tokio::try_join!(agents(reader, selection), async {
        Ok(crate::findings::tools_never_used(reader, selection).await?)
    })?;
    let has_more = agents.len() > MAX_AGENTS;
    agents.truncate(MAX_AGENTS);
    let max_calls = MAX_CALLS / agents.len().max(1) as u64;
    let mut ranking = Ranking { agents: Vec::new(), has_more };
    for agent in agents {
        let own = unused.iter().filter(|tool| (&tool.service, &tool.agent) == (&agent.service, &agent.name));
        let candidates = candidates(&reader.ledger(), &agent, own.map(|tool| tool.tool.clone()).collect());
        ranking.agents.push(savings_of(reader, selection, agent, candidates, max_calls).await?);
    }
    Ok(ranking)
}

/// Those with a cost, the most expensive first.
async fn agents(reader: &Reader, selection: &Selection) -> Result<Vec<Agent>> {
    let groupings = [Dimension::Service, Dimension::Agent, Dimension::Model].map(Grouping::By);
    let report = reader.store.measures.usage(selection, &groupings, &Zone::default(), MAX_MODEL_ROWS).await?;
    let mut agents: Vec<Agent> = Vec::new();
    for row in report.rows.iter().filter(|row| row.totals.cost > Money::ZERO) {
        let [service, name, model] = std::array::from_fn(|position| match &row.keys[position] {
            UsageKey::Value(value) => Some(value.clone()),
            _ => None,
        });
        match agents.iter_mut().find(|known| (&known.service, &known.name) == (&service, &name)) {
            Some(known) => known.cost += row.totals.cost,
            None => agents.push(Agent { service, name, model, cost: row.totals.cost }),
        }
    }
    agents.sort_by_key(|agent| Reverse(agent.cost));
    Ok(agents)
}

fn candidates(ledger: &Ledger, agent: &Agent, unused_tools: Vec<String>) -> Vec<Scenario> {
    let none = Scenario::default;
    let smaller = agent.model.as_deref().and_then(|model| ledger.smaller_model(model, Timestamp::now()));
    let mut candidates = vec![
        Scenario { fix_cache_misses: true, ..none() },
        Scenario { cache_lifetime: Some(CacheLifetime::OneHour), ..none() },
        Scenario { cache_lifetime: Some(CacheLifetime::FiveMinutes), ..none() },
        Scenario { fix_cache_misses: true, cache_lifetime: Some(CacheLifetime::OneHour), ..none() },
        Scenario { max_tool_result_tokens: Some(ledger.oversized_tool_result_tokens()), ..none() },
        Scenario { without_tools: unused_tools, ..none() },
        Scenario { compaction: Some(Compaction::suggested()), ..none() },
        Scenario { service_tier: Some("batch".into()), ..none() },
        Scenario { model: smaller, ..none() },
    ];
    candidates.retain(|candidate| *candidate != none());
    candidates
}

async fn savings_of(
    reader: &Reader,
    all: &Selection,
    agent: Agent,
    candidates: Vec<Scenario>,
    max_calls: u64,
) -> Result<AgentSavings> {
    let terms = [("service", &agent.service), ("agent", &agent.name)];
    let q = all
        .filter
        .and(&terms.map(|(field, name)| Filter::term(field, name.as_deref().unwrap_or_default())).join(" "));
    let selection = Selection { filter: q.parse()?, ..all.clone() };
    let simulate = |scenarios| walk(reader, &selection, Walk { scenarios, max_calls, keeps_calls: false });
    let answers = simulate(candidates.clone()).await?;
    let (actual_usd, calls, fit) = (answers[0].actual_usd, answers[0].calls, answers[0].fit);
    let least = Money::from_usd(actual_usd.usd() * MIN_SAVING_SHARE);
    let mut found: Vec<(Scenario, WhatIf)> = candidates.into_iter().zip(answers).collect();
    found.retain(|(_, answer)| answer.saving_usd > least);
    drop_needless_pair(&mut found, least);
    found.sort_by_key(|(_, answer)| Reverse(answer.saving_usd));
    let mut together = None;
    if let Some(scenario) = combined(found.iter().map(|(scenario, _)| scenario)) {
        together = simulate(vec![scenario.clone()]).await?.pop().map(|answer| saving((scenario, answer)));
    }
    let savings = found.into_iter().map(saving).collect();
    Ok(AgentSavings {
        service: agent.service,
        agent: agent.name,
        q,
        model: agent.model,
        actual_usd,
        calls,
        fit,
        savings,
        together,
    })
}

fn is_of_cache(scenario: &Scenario) -> bool {
    scenario.fix_cache_misses || scenario.cache_lifetime.is_some()
}

/// Fixed misses with a longer lifetime are listed only where they beat each alone.
fn drop_needless_pair(found: &mut Vec<(Scenario, WhatIf)>, least: Money) {
    let is_pair = |scenario: &Scenario| scenario.fix_cache_misses && scenario.cache_lifetime.is_some();
    let alone = found.iter().filter(|(scenario, _)| is_of_cache(scenario) && !is_pair(scenario));
    let best = alone.map(|(_, answer)| answer.saving_usd).max().unwrap_or_default();
    found.retain(|(scenario, answer)| !is_pair(scenario) || answer.saving_usd > best + least);
}

/// `best_first` all save something.
fn combined<'a>(best_first: impl Iterator<Item = &'a Scenario>) -> Option<Scenario> {
    let (mut all, mut parts) = (Scenario::default(), 0);
    for scenario in best_first {
        if is_of_cache(scenario) && !is_of_cache(&all) {
            (all.fix_cache_misses, all.cache_lifetime) = (scenario.fix_cache_misses, scenario.cache_lifetime);
        } else if scenario.max_tool_result_tokens.is_some() {
            all.max_tool_result_tokens = scenario.max_tool_result_tokens;
        } else if !scenario.without_tools.is_empty() {
            all.without_tools.clone_from(&scenario.without_tools);
        } else {
            continue;
        }
        parts += 1;
    }
    (parts > 1).then_some(all)
}

fn saving((scenario, answer): (Scenario, WhatIf)) -> Saving {
    let changes = Changes::from(scenario);
    Saving {
        title: changes.describe(),
        trade_off: changes.trade_off(),
        changes,
        saving_usd: answer.saving_usd,
        calls_left_out: answer.calls_left_out,
        sample: answer.sample,
    }
}

impl Ranking {
    pub fn to_csv(&self) -> Vec<u8> {
        let names = [
            "service",
            "agent",
            "change",
            "actual_usd",
            "saving_usd",
            "calls",
            "calls_left_out",
            "trade_off",
        ];
        let mut rows = vec![headings(&names)];
        let text = |text: Option<&str>| guarded(text.unwrap_or_default()).into_owned();
        for agent in &self.agents {
            for saving in agent.savings.iter().chain(&agent.together) {
                rows.push(vec![
                    text(agent.service.as_deref()),
                    text(agent.agent.as_deref()),
                    text(Some(&saving.title)),
                    dollars(agent.actual_usd),
                    dollars(saving.saving_usd),
                    number(Some(agent.calls)),
                    number(Some(saving.calls_left_out)),
                    text(saving.trade_off),
                ]);
            }
        }
        csv_file(rows)
    }
}
