//! A session in few words, as JSON for a model to read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use spanledger_model::{
    Block, BlockKind, Call, CallRef, Excerpt, Money, Project, Role, SegmentKind, Totals, TraceLedger,
};
use spanledger_store::Prompts;

use crate::{QueryError, Reader, Result, wire};

const PAGE: usize = 10;

/// Where a session's money went.
pub async fn explanation(reader: &Reader, project: &Project, session_id: &str) -> Result<Value> {
    let ledgers = ledgers(reader, project, session_id).await?;
    let mut calls: Vec<&Call> = ledgers.iter().flat_map(|ledger| &ledger.calls).collect();
    calls.sort_by_key(|call| call.reference());
    let mut by_segment: BTreeMap<SegmentKind, (u64, Money)> = BTreeMap::new();
    for segment in calls.iter().flat_map(|call| &call.segments) {
        let (tokens, cost) = by_segment.entry(segment.kind).or_default();
        *tokens += segment.tokens;
        *cost += segment.cost.unwrap_or_default();
    }
    let mut misses: Vec<_> = (1..).zip(&calls).filter(|(_, call)| call.cache.lost_tokens > Some(0)).collect();
    misses.sort_by_key(|(_, call)| Reverse(call.cache.lost));
    let segment = |(kind, (tokens, cost))| json!({"kind": kind, "tokens": tokens, "cost_usd": cost});
    let miss =
        |(number, call): &(usize, &&Call)| json!({"call": number, "cache": wire::Cache::from(&call.cache)});
    let findings = crate::findings::session_findings(reader, project, &ledgers).await?;
    Ok(json!({
        "totals": wire::Totals::from(ledgers.iter().map(|ledger| ledger.trace.totals).sum::<Totals>()),
        "segments": by_segment.into_iter().map(segment).collect::<Value>(),
        "output_cost_usd": calls.iter().filter_map(|call| call.output_cost).sum::<Money>(),
        "cache_miss_count": misses.len(),
        "dearest_cache_misses": misses.iter().take(PAGE).map(miss).collect::<Value>(),
        "findings": findings.iter().map(wire::Finding::from).collect::<Vec<_>>(),
    }))
}

async fn ledgers(reader: &Reader, project: &Project, session_id: &str) -> Result<Vec<TraceLedger>> {
    let ledgers = reader.store.ledgers.session(project, session_id, Prompts::Skip).await?;
    if ledgers.is_empty() {
        return Err(QueryError::not_found("There is no such session. Find its id with `search_traces`."));
    }
    Ok(ledgers)
}

/// Ten calls, each with the messages that are new in it. Calls are counted from one.
pub async fn transcript(
    reader: &Reader,
    project: &Project,
    session_id: &str,
    first_call: Option<usize>,
) -> Result<Value> {
    let ledgers = ledgers(reader, project, session_id).await?;
    let mut all: Vec<CallRef> =
        ledgers.iter().flat_map(|ledger| &ledger.calls).map(Call::reference).collect();
    all.sort_unstable();
    let first = first_call.unwrap_or(1).saturating_sub(1).min(all.len());
    let end = all.len().min(first + PAGE);
    // The calls before show what is not new.
    let before = first.min(PAGE);
    let calls = reader.store.ledgers.calls(project, &all[first - before..end]).await?;
    let mut seen = HashSet::new();
    let mut news: Vec<(&Call, Vec<(&Block, Excerpt)>)> = Vec::new();
    for call in &calls {
        let question = call.question().filter(|_| !call.is_embedding);
        let was_answered = |block: &Block| {
            block.role == Role::Assistant && seen.contains(&(block.text.hash, &block.call_id))
        };
        let last_answer = call.prompt.iter().rposition(was_answered);
        let mut blocks = Vec::new();
        for (index, block) in
            call.prompt.iter().enumerate().filter(|(_, block)| block.kind != BlockKind::ToolDefinition)
        {
            // An app may keep an earlier question in another form than it first had.
            let is_old = block.role == Role::User && Some(index) < last_answer;
            let is_injected = call.injected_blocks.contains(&(index as u32))
                && question.is_some_and(|part| part.block as usize != index);
            if seen.insert((block.text.hash, &block.call_id)) && !is_old && !is_injected {
                let bytes = question.filter(|part| part.block as usize == index).and_then(|part| part.bytes);
                blocks.push((block, Excerpt { text: block.text, bytes }));
            }
        }
        for block in &call.reply {
            seen.insert((block.text.hash, &block.call_id));
            blocks.push((block, Excerpt { text: block.text, bytes: None }));
        }
        news.push((call, blocks));
    }
    let news = news.get(before..).unwrap_or_default();
    let hashes: Vec<_> =
        news.iter().flat_map(|(_, blocks)| blocks).map(|(block, _)| block.text.hash).collect();
    let texts = reader.store.contents.texts(project, hashes).await?;
    let message = |(block, excerpt): &(&Block, Excerpt)| {
        let text = texts
            .get(&block.text.hash)
            .filter(|_| block.kind != BlockKind::Media)
            .map(|text| excerpt.within(text));
        json!({"role": block.role, "kind": block.kind, "name": block.name, "text": text})
    };
    type NewMessages<'a> = (&'a Call, Vec<(&'a Block, Excerpt)>);
    let entry = |(number, (call, blocks)): (usize, &NewMessages)| {
        json!({
            "call": number, "trace_id": call.trace_id, "model": call.model, "agent": call.context.agent,
            "status": wire::Status::of(call.failed), "usage": wire::Usage::from(call.usage), "cost_usd": call.cost,
            "cache": call.cache.outcome, "new_messages": blocks.iter().map(message).collect::<Value>(),
        })
    };
    let next_first_call = (end < all.len()).then_some(end + 1);
    Ok(
        json!({"call_count": all.len(), "next_first_call": next_first_call, "calls": (first + 1..).zip(news).map(entry).collect::<Value>()}),
    )
}
