//! Combines what several spans and log records say about one request. What is known first stays.

use spanledger_model::{Billing, Block, BlockKind, Context, ModelFacts, Role, Usage};

const MAX_PARALLEL_RESULTS: usize = 64;

macro_rules! fill {
    ($target:expr, $source:expr, $($field:ident),+) => {
        $(if $target.$field.is_none() {
            $target.$field.clone_from(&$source.$field);
        })+
    };
}

pub(super) fn fill_context(context: &mut Context, other: &Context) {
    fill!(context, other, service, release, environment, session_id, user_id, agent);
    context.traffic = context.traffic.max(other.traffic);
    if context.prompt_name.is_none() || context.prompt_name == other.prompt_name {
        fill!(context, other, prompt_name, prompt_version);
    }
}

pub(super) fn fill_facts(facts: &mut ModelFacts, other: &ModelFacts) {
    fill!(facts, other, provider, request_model, response_model, response_id, finish_reason, streamed);
    fill!(facts, other, endpoint, time_to_first_token_ms, max_output_tokens, context_edit);
    facts.resend_count = facts.resend_count.max(other.resend_count);
    facts.from_provider_sdk |= other.from_provider_sdk;
    facts.from_coding_agent |= other.from_coding_agent;
    facts.from_transcript |= other.from_transcript;
    if other.settings.as_ref().map(String::len) > facts.settings.as_ref().map(String::len) {
        facts.settings.clone_from(&other.settings);
    }
    // A provider's top-level counts leave its other passes out, so the span that saw them has the whole bill.
    if facts.billing.side_passes().next().is_none() && other.billing.side_passes().next().is_some() {
        facts.usage = other.usage;
        facts.billing.other_passes.clone_from(&other.billing.other_passes);
    }
    fill_usage(&mut facts.usage, other.usage);
    fill_billing(&mut facts.billing, &other.billing);
}

fn fill_billing(billing: &mut Billing, other: &Billing) {
    fill!(billing, other, long_cache_write_tokens, service_tier, speed, inference_geo, web_searches);
    fill!(billing, other, compaction, reported_cost, audio_seconds);
    if other.cost_is_billed && !billing.cost_is_billed {
        (billing.reported_cost, billing.cost_is_billed) = (other.reported_cost, true);
    }
    if billing.modalities.is_empty() {
        billing.modalities.clone_from(&other.modalities);
    }
}

fn fill_usage(usage: &mut Usage, other: Usage) {
    if !has_tokens(*usage) && has_tokens(other) {
        *usage = other;
    }
    // A library that reports no cache use may have passed on Anthropic's count, which leaves the cache out.
    if !usage.reports_cache() && usage.input_tokens.map(|input| input + cached(other)) == other.input_tokens {
        usage.input_tokens = other.input_tokens;
    }
    // Likewise for Gemini's output count, which leaves the thinking out.
    let with_reasoning =
        usage.output_tokens.zip(other.reasoning_tokens).map(|(output, reasoning)| output + reasoning);
    if usage.reasoning_tokens.is_none() && with_reasoning == other.output_tokens {
        usage.output_tokens = usage.output_tokens.max(other.output_tokens);
    }
    fill!(usage, other, input_tokens, output_tokens);
    let mut filled = *usage;
    fill!(filled, other, cache_read_tokens, cache_write_tokens);
    if filled.input_tokens.is_none_or(|input| cached(filled) <= input) {
        *usage = filled;
    }
    if other.reasoning_tokens <= usage.output_tokens {
        fill!(usage, other, reasoning_tokens);
    }
}

fn cached(usage: Usage) -> u64 {
    usage.cache_read_tokens.unwrap_or(0) + usage.cache_write_tokens.unwrap_or(0)
}

/// Libraries write zeros where they saw no usage, as on a failed request.
pub(super) fn has_tokens(usage: Usage) -> bool {
    usage.input_tokens > Some(0) || usage.output_tokens > Some(0)
}

/// The fullest account of each part of a prompt. Of equally full ones, the first.
pub(super) fn fullest_prompt(prompts: &[&[Block]]) -> Vec<Block> {
    let parts: Vec<SplitPrompt> = prompts.iter().map(|prompt| split_prompt(prompt)).collect();
    let tools = fullest(parts.iter().map(|parts| parts.tools));
    let system = fullest(parts.iter().map(|parts| parts.system));
    let messages = fullest(parts.iter().map(|parts| parts.messages));
    let mut prompt = [tools, system].concat();
    for block in messages {
        push_unless_repeated(&mut prompt, block);
    }
    prompt
}

/// Some libraries record a tool's result as a message of its own, and again as a part of the user's.
fn push_unless_repeated(prompt: &mut Vec<Block>, block: &Block) {
    let is_result = |block: &Block| block.kind == BlockKind::ToolResult && block.call_id.is_some();
    let mut run = prompt.iter().rev().take(MAX_PARALLEL_RESULTS).take_while(|earlier| is_result(earlier));
    let is_repeated = is_result(block)
        && run.any(|earlier| (&earlier.call_id, earlier.text) == (&block.call_id, block.text));
    match prompt.last_mut() {
        Some(last) if is_repeated => last.cache_breakpoint |= block.cache_breakpoint,
        _ => prompt.push(block.clone()),
    }
}

struct SplitPrompt<'a> {
    tools: &'a [Block],
    system: &'a [Block],
    messages: &'a [Block],
}

fn split_prompt(prompt: &[Block]) -> SplitPrompt<'_> {
    let tools = prompt.iter().take_while(|block| block.kind == BlockKind::ToolDefinition).count();
    let (tools, rest) = prompt.split_at(tools);
    let (system, messages) =
        rest.split_at(rest.iter().take_while(|block| block.role == Role::System).count());
    SplitPrompt { tools, system, messages }
}

/// Libraries space and wrap the same text differently, so a slightly longer account does not displace an earlier one.
/// That keeps consecutive calls on one library's texts, which the cache diagnosis compares.
pub(super) fn fullest<'a>(accounts: impl Iterator<Item = &'a [Block]>) -> &'a [Block] {
    let whole = |blocks: &[Block]| blocks.iter().filter(|block| !block.cut && block.text.bytes > 0).count();
    let bytes = |blocks: &[Block]| blocks.iter().map(|block| u64::from(block.text.bytes)).sum::<u64>();
    let mut best: &[Block] = &[];
    for next in accounts {
        let is_fuller = whole(next) > whole(best) && bytes(next) >= bytes(best) / 2;
        if best.is_empty() || is_fuller || bytes(next) > bytes(best) * 3 / 2 {
            best = next;
        }
    }
    best
}
