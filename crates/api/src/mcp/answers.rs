//! What each tool answers, before it is cut to size.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use spanledger_model::{Block, BlockKind, Call, CallRef, Money, SegmentKind, Totals, TraceLedger};
use spanledger_store::{Prompts, Selection};

use super::{Search, SessionPage, Tools, UsageQuestion};
use crate::lists::{self, PageParams};
use crate::usage::{UsageParameters, usage_report};
use crate::{ApiError, ApiResult, SelectionParams, wire};

const PAGE: usize = 10;
const USAGE_ROWS: usize = 25;

impl Tools {
    fn selection(&self, q: Option<String>, range: Option<String>) -> ApiResult<Selection> {
        SelectionParams { q, range, ..SelectionParams::default() }.selection(&self.project)
    }

    pub(super) async fn found_traces(&self, search: Search) -> ApiResult<Value> {
        let sort = search.sort.map(|sort| serde_json::from_value(sort.into())).transpose();
        let sort =
            sort.map_err(|error| ApiError::bad_request(format!("Bad `sort`: {error}.")))?.unwrap_or_default();
        let paging = PageParams {
            sort,
            limit: Some(PAGE.to_string()),
            cursor: search.cursor,
            ..PageParams::default()
        };
        Ok(json!(lists::traces(&self.state, &self.selection(search.q, search.range)?, &paging).await?))
    }

    pub(super) async fn usage(&self, question: UsageQuestion) -> ApiResult<Value> {
        let parameters = UsageParameters { group_by: question.group_by, limit: Some(USAGE_ROWS) };
        Ok(json!(usage_report(&self.state, &self.selection(question.q, question.range)?, &parameters).await?))
    }

    pub(super) async fn explanation(&self, session_id: &str) -> ApiResult<Value> {
        let ledgers = self.ledgers(session_id).await?;
        let mut calls: Vec<&Call> = ledgers.iter().flat_map(|ledger| &ledger.calls).collect();
        calls.sort_by_key(|call| call.reference());
        let mut by_segment: BTreeMap<SegmentKind, (u64, Money)> = BTreeMap::new();
        for segment in calls.iter().flat_map(|call| &call.segments) {
            let (tokens, cost) = by_segment.entry(segment.kind).or_default();
            *tokens += segment.tokens;
            *cost += segment.cost.unwrap_or_default();
        }
        let mut misses: Vec<_> =
            (1..).zip(&calls).filter(|(_, call)| call.cache.lost_tokens > Some(0)).collect();
        misses.sort_by_key(|(_, call)| Reverse(call.cache.lost));
        let segment = |(kind, (tokens, cost))| json!({"kind": kind, "tokens": tokens, "cost_usd": cost});
        let miss = |(number, call): &(usize, &&Call)| json!({"call": number, "cache": wire::Cache::from(&call.cache)});
        let findings = crate::findings::session_findings(&self.state, &self.project, &ledgers).await?;
        Ok(json!({
            "totals": wire::Totals::from(ledgers.iter().map(|ledger| ledger.trace.totals).sum::<Totals>()),
            "segments": by_segment.into_iter().map(segment).collect::<Value>(),
            "output_cost_usd": calls.iter().filter_map(|call| call.output_cost).sum::<Money>(),
            "cache_miss_count": misses.len(),
            "dearest_cache_misses": misses.iter().take(PAGE).map(miss).collect::<Value>(),
            "findings": findings.iter().map(wire::Finding::from).collect::<Vec<_>>(),
        }))
    }

    async fn ledgers(&self, session_id: &str) -> ApiResult<Vec<TraceLedger>> {
        let ledgers = self.state.store.session(&self.project, session_id, Prompts::Skip).await?;
        if ledgers.is_empty() {
            return Err(ApiError::not_found("There is no such session. Find its id with `search_traces`."));
        }
        Ok(ledgers)
    }

    pub(super) async fn transcript(&self, page: SessionPage) -> ApiResult<Value> {
        let ledgers = self.ledgers(&page.session_id).await?;
        let mut all: Vec<CallRef> =
            ledgers.iter().flat_map(|ledger| &ledger.calls).map(Call::reference).collect();
        all.sort_unstable();
        let first = page.first_call.unwrap_or(1).saturating_sub(1).min(all.len());
        let end = all.len().min(first + PAGE);
        // The calls before show what is not new.
        let before = first.min(PAGE);
        let calls = self.state.store.calls(&self.project, &all[first - before..end]).await?;
        let mut seen = HashSet::new();
        let mut is_new = |block: &&Block| {
            block.kind != BlockKind::ToolDefinition && seen.insert((block.text.hash, block.call_id.clone()))
        };
        let mut news: Vec<(&Call, Vec<&Block>)> = Vec::new();
        for call in &calls {
            let mut blocks: Vec<&Block> = call.prompt.iter().filter(&mut is_new).collect();
            blocks.extend(call.reply.iter().inspect(|block| _ = is_new(block)));
            news.push((call, blocks));
        }
        let news = news.get(before..).unwrap_or_default();
        let hashes: Vec<_> =
            news.iter().flat_map(|(_, blocks)| blocks).map(|block| block.text.hash).collect();
        let texts = self.state.store.texts(&self.project, hashes).await?;
        let message = |block: &&Block| {
            let text = texts.get(&block.text.hash).filter(|_| block.kind != BlockKind::Media);
            json!({"role": block.role, "kind": block.kind, "name": block.name, "text": text})
        };
        let entry = |(number, (call, blocks)): (usize, &(&Call, Vec<&Block>))| {
            json!({
                "call": number, "trace_id": call.trace_id, "model": call.model, "agent": call.context.agent,
                "status": wire::Status::of(call.failed), "usage": call.usage, "cost_usd": call.cost,
                "cache": call.cache.outcome, "new_messages": blocks.iter().map(message).collect::<Value>(),
            })
        };
        let next_first_call = (end < all.len()).then_some(end + 1);
        Ok(
            json!({"call_count": all.len(), "next_first_call": next_first_call, "calls": (first + 1..).zip(news).map(entry).collect::<Value>()}),
        )
    }
}
