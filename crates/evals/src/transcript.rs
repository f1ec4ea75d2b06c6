//! What graders and reviewers read of a call, a trace or a session.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;
use spanledger_model::{
    Block, BlockKind, Call, ContentHash, EventKind, Excerpt, Money, Role, SegmentKind, TextRef, Totals,
    TraceLedger,
};
use spanledger_store::Texts;
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Transcript {
    /// The user's question; for a session, the last one.
    pub input: Option<String>,
    /// The final answer. Null where the telemetry holds none.
    pub output: Option<String>,
    /// Each message once, in order.
    pub turns: Vec<Turn>,
    /// The retrieved passages and tool results that the model was shown.
    pub sources: Vec<String>,
    /// Null when nothing is known of the work behind the answer.
    pub activity: Option<Activity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Turn {
    pub role: Role,
    pub kind: BlockKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Activity {
    pub model_calls: u64,
    pub tool_uses: Vec<ToolUse>,
    /// For a session, the sum over its traces, which leaves out the time that the user took.
    pub duration_ms: f64,
    /// Of the calls that have a price.
    pub cost_usd: Money,
    pub unpriced_calls: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ToolUse {
    pub name: String,
    /// Null where they were not captured.
    pub arguments: Option<Value>,
}

impl Transcript {
    pub(crate) fn hashes(ledgers: &[TraceLedger]) -> HashSet<ContentHash> {
        let blocks = ledgers.iter().flat_map(|ledger| &ledger.calls).flat_map(readable_blocks);
        let arguments = ledgers.iter().flat_map(|ledger| &ledger.events).filter_map(|event| event.input);
        let ends = ledgers.iter().flat_map(|ledger| [ledger.trace.question, ledger.trace.answer]).flatten();
        blocks.map(|block| block.text).chain(arguments).chain(ends).map(|text| text.hash).collect()
    }

    pub(crate) fn of_call(call: &Call, texts: &Texts) -> Self {
        let words = |blocks: &[Block]| {
            let spoken = blocks.iter().filter(|block| block.kind == BlockKind::Text);
            let parts: Option<Vec<String>> = spoken.map(|block| text_of(Some(block.text), texts)).collect();
            parts.filter(|_| !blocks.is_empty()).map(|parts| parts.join("\n"))
        };
        let messages = call.prompt.chunk_by(|_, next| next.continues_message);
        let mut from_user = messages.filter(|message| {
            message.iter().any(|block| (block.role, block.kind) == (Role::User, BlockKind::Text))
        });
        let has_additions = call.question_part.is_some() || !call.injected_blocks.is_empty();
        let input = match has_additions {
            true => excerpt_of(call.question_text(), texts),
            false => from_user.next_back().and_then(words),
        };
        let activity = Activity::new(Totals::of_call(call), requested_tools(call, texts), call.duration());
        Self {
            input,
            output: words(&call.reply),
            turns: turns([call], texts),
            sources: sources([call], texts),
            activity: Some(activity),
        }
    }

    /// Of one trace, or of a session's traces in order of start.
    pub(crate) fn of_traces(ledgers: &[TraceLedger], texts: &Texts) -> Self {
        let calls = || ledgers.iter().flat_map(|ledger| &ledger.calls).filter(|call| !call.is_embedding);
        let traces = || ledgers.iter().map(|ledger| &ledger.trace);
        let activity = Activity::new(
            traces().map(|trace| trace.totals).sum(),
            ledgers.iter().flat_map(|ledger| used_tools(ledger, texts)).collect(),
            traces().map(|trace| trace.end.since(trace.start)).sum(),
        );
        Self {
            input: excerpt_of(traces().rev().find_map(|trace| trace.question()), texts),
            output: text_of(traces().rev().find_map(|trace| trace.answer), texts),
            turns: turns(calls(), texts),
            sources: sources(calls(), texts),
            activity: Some(activity),
        }
    }
}

impl Activity {
    fn new(totals: Totals, tool_uses: Vec<ToolUse>, duration: std::time::Duration) -> Self {
        Self {
            model_calls: totals.model_calls,
            tool_uses,
            duration_ms: duration.as_secs_f64() * 1000.0,
            cost_usd: totals.cost,
            unpriced_calls: totals.unpriced_calls,
        }
    }
}

fn readable_blocks(call: &Call) -> impl Iterator<Item = &Block> {
    let is_readable = |block: &&Block| {
        !matches!(block.kind, BlockKind::ToolDefinition | BlockKind::Media | BlockKind::Reasoning)
    };
    call.prompt.iter().chain(&call.reply).filter(is_readable)
}

fn text_of(reference: Option<TextRef>, texts: &Texts) -> Option<String> {
    texts.get(&reference?.hash).map(ToString::to_string)
}

fn excerpt_of(excerpt: Option<Excerpt>, texts: &Texts) -> Option<String> {
    let excerpt = excerpt?;
    texts.get(&excerpt.text.hash).map(|text| excerpt.within(text).to_owned())
}

fn tool_use(name: &str, arguments: Option<TextRef>, texts: &Texts) -> ToolUse {
    let parse = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
    ToolUse { name: name.to_owned(), arguments: text_of(arguments, texts).map(parse) }
}

fn requested_tools(call: &Call, texts: &Texts) -> Vec<ToolUse> {
    let requests = call.reply.iter().filter(|block| block.kind == BlockKind::ToolCall);
    requests
        .map(|block| tool_use(block.name.as_deref().unwrap_or_default(), Some(block.text), texts))
        .collect()
}

/// An app that traces only its model calls shows its tools in the replies alone.
fn used_tools(ledger: &TraceLedger, texts: &Texts) -> Vec<ToolUse> {
    let ran = ledger.events.iter().filter(|event| event.kind == EventKind::ToolCall);
    let ran: Vec<ToolUse> = ran.map(|event| tool_use(&event.name, event.input, texts)).collect();
    if !ran.is_empty() {
        return ran;
    }
    ledger.calls.iter().flat_map(|call| requested_tools(call, texts)).collect()
}

/// Each prompt repeats the ones before it. A message is new when a call holds it more often than any earlier call did,
/// so a user who says "yes" twice is shown twice. A reply is always new.
fn turns<'a>(calls: impl IntoIterator<Item = &'a Call>, texts: &Texts) -> Vec<Turn> {
    let mut shown = HashSet::new();
    let mut turns = Vec::new();
    for call in calls {
        let mut occurrences = std::collections::HashMap::new();
        for block in readable_blocks(call) {
            let key = (block.role, block.kind, block.text.hash);
            let occurrence: &mut u32 = occurrences.entry(key).or_default();
            *occurrence += 1;
            let is_reply = call.reply.iter().any(|replied| std::ptr::eq(replied, block));
            if !(shown.insert((key, *occurrence)) || is_reply) {
                continue;
            }
            let Some(text) = text_of(Some(block.text), texts) else { continue };
            turns.push(Turn { role: block.role, kind: block.kind, tool: block.name.clone(), text });
        }
    }
    turns
}

fn sources<'a>(calls: impl IntoIterator<Item = &'a Call>, texts: &Texts) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut sources = Vec::new();
    for call in calls {
        let is_source = |kind| matches!(kind, SegmentKind::Retrieved | SegmentKind::ToolResults);
        for part in
            call.segments.iter().filter(|segment| is_source(segment.kind)).flat_map(|segment| &segment.parts)
        {
            let Some(hash) = call.prompt.get(part.block as usize).map(|block| block.text.hash) else {
                continue;
            };
            let Some(text) = texts.get(&hash).filter(|_| seen.insert((hash, part.bytes))) else { continue };
            let range = part.bytes.map_or(0..text.len(), |(start, end)| start as usize..end as usize);
            sources.extend(text.get(range).map(str::to_owned));
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use spanledger_model::Project;

    use super::*;

    #[test]
    fn history_is_shown_once_and_a_real_repeat_twice() {
        let mut texts = Texts::default();
        let mut say = |role, text: &str| {
            let hash = ContentHash::of(&Project::default(), text.as_bytes());
            texts.insert(hash, text.into());
            Block { role, text: TextRef { hash, ..TextRef::default() }, ..Block::default() }
        };
        let (yes, sure, done) =
            (say(Role::User, "yes"), say(Role::Assistant, "Sure?"), say(Role::Assistant, "Done"));
        let first = Call { prompt: vec![yes.clone()], reply: vec![sure.clone()], ..Call::default() };
        let second = Call { prompt: vec![yes.clone(), sure, yes], reply: vec![done], ..Call::default() };
        let shown: Vec<String> = turns([&first, &second], &texts).into_iter().map(|turn| turn.text).collect();
        assert_eq!(shown, ["yes", "Sure?", "yes", "Done"]);
        let transcript = Transcript::of_call(&second, &texts);
        assert_eq!((transcript.input.as_deref(), transcript.output.as_deref()), (Some("yes"), Some("Done")));
        assert_eq!(Transcript::of_call(&Call::default(), &texts).output, None);
    }
}
