//! Turns steps into entries.

use foldhash::{HashMap, HashSet};
use similar::DiffTag;
use spanledger_model::{Block, BlockKind, Call, ContentHash, Culprit, Excerpt, Role, Segment, SegmentKind};

use super::sub_agents::Nesting;
use super::{TranscriptEntry, TranscriptItem};
use crate::replay::changes::identities;
use crate::replay::text_diff::diff_items;
use crate::replay::tools::all_tool_uses;
use crate::replay::{Passage, PromptPart, Session, Step, ToolUse, reply_parts};

/// A first prompt may bring a long history. The rest of it is in the call's prompt, and an entry says so.
const MAX_MESSAGES_PER_CALL: usize = 40;

/// So little beside a question is only its tag.
const MAX_TAG_BYTES: u32 = 16;

struct Writer<'a> {
    session: &'a Session,
    prompts: &'a HashMap<usize, Call>,
    nesting: &'a Nesting,
    tools: HashMap<Step, Vec<ToolUse>>,
    /// Texts that an entry shows, here or on another page.
    shown: HashSet<ContentHash>,
    /// Those that the turns' own entries show.
    questions: HashSet<ContentHash>,
    tool_call_ids: HashSet<String>,
    entries: Vec<TranscriptEntry>,
    /// Where the first messages of the current turn belong: before any retry or guardrail that they led to.
    turn_start: Option<(usize, usize)>,
}

pub(super) fn write(
    session: &Session,
    steps: &[Step],
    prompts: &HashMap<usize, Call>,
    nesting: &Nesting,
) -> Vec<TranscriptEntry> {
    let (mut tools, mut tool_call_ids) = (HashMap::<Step, Vec<ToolUse>>::default(), HashSet::default());
    for tool in all_tool_uses(session) {
        tool_call_ids.extend(tool.tool_call_id.clone());
        tools.entry(tool.step).or_default().push(tool);
    }
    let replies = session.calls.iter().flat_map(|call| &call.reply).map(|block| block.text);
    let shown =
        replies.chain(session.events.iter().filter_map(|event| event.output)).map(|text| text.hash).collect();
    let mut writer = Writer {
        session,
        prompts,
        nesting,
        tools,
        shown,
        questions: session
            .turns()
            .iter()
            .filter(|turn| turn.is_marked)
            .filter_map(|turn| Some(turn.question?.text.hash))
            .collect(),
        tool_call_ids,
        entries: Vec::new(),
        turn_start: None,
    };
    let last_steps: HashMap<usize, Step> =
        session.steps.iter().map(|step| (session.turn_of(*step), *step)).collect();
    for step in steps {
        match *step {
            Step::Turn(index) => writer.turn(index),
            Step::Call(index) => writer.call(index),
            Step::Event(index) => writer.event(index),
        }
        let turn = session.turn_of(*step);
        if last_steps[&turn] == *step {
            writer.end_turn(turn);
        }
    }
    gather_sub_agents(writer.entries)
}

impl Writer<'_> {
    fn entry(&self, step: Step, item: TranscriptItem) -> TranscriptEntry {
        let sub_agent = self.nesting.sub_agent_of(self.session, step);
        TranscriptEntry { step, trace_id: self.session.trace_of(step), sub_agent, item }
    }

    fn push(&mut self, step: Step, item: TranscriptItem) {
        self.entries.push(self.entry(step, item));
    }

    fn turn(&mut self, index: usize) {
        let turn = &self.session.turns()[index];
        let item = TranscriptItem::Turn {
            number: index + 1,
            name: self.session.trace_of_turn(index).name.clone(),
            start_time: turn.start,
            cost_usd: turn.totals.cost,
            unpriced_calls: turn.totals.unpriced_calls,
        };
        self.push(Step::Turn(index), item);
        self.turn_start = Some((index, self.entries.len()));
        if let Some(question) = turn.question.filter(|_| turn.totals.model_calls == 0 || turn.is_marked) {
            self.push(Step::Turn(index), message(Role::User, question));
        }
    }

    /// Whether the turn's own entry shows what the user typed, so that its calls need not.
    fn shows_question(&self, call: usize) -> bool {
        let turn = &self.session.turns()[self.session.turn_of(Step::Call(call))];
        turn.is_marked && turn.question.is_some()
    }

    /// An app's answer may be the argument of a tool, or made without a model.
    fn end_turn(&mut self, index: usize) {
        let turn = &self.session.turns()[index];
        let (answer, has_no_calls) =
            (turn.answer.filter(|answer| answer.bytes > 0), turn.totals.model_calls == 0);
        if let Some(text) = answer.filter(|answer| self.shown.insert(answer.hash) || has_no_calls) {
            self.push(Step::Turn(index), message(Role::Assistant, Excerpt { text, bytes: None }));
        }
    }

    fn event(&mut self, index: usize) {
        if !self.push_tools(Step::Event(index)) {
            self.push(
                Step::Event(index),
                TranscriptItem::Event { event: (&self.session.events[index]).into() },
            );
        }
    }

    fn push_tools(&mut self, step: Step) -> bool {
        let tools = self.tools.remove(&step).unwrap_or_default();
        let has_any = !tools.is_empty();
        tools.into_iter().for_each(|tool| self.push(step, TranscriptItem::Tool { tool }));
        has_any
    }

    fn call(&mut self, index: usize) {
        let (step, call) = (Step::Call(index), &self.session.calls[index]);
        if !call.is_embedding {
            let mut input = self.new_input(index);
            let turn_start = self.turn_start.take();
            let lacks_prompt = self.prompts.get(&index).is_none_or(|call| call.prompt.is_empty());
            if let Some((turn, _)) = turn_start.filter(|_| lacks_prompt && !self.shows_question(index)) {
                input.extend(self.session.turns()[turn].question.map(|text| message(Role::User, text)));
            }
            let position = turn_start.map_or(self.entries.len(), |(_, position)| position);
            let input: Vec<_> = input.into_iter().map(|item| self.entry(step, item)).collect();
            self.entries.splice(position..position, input);
        }
        let mut reply = reply_parts(call);
        reply.retain(|part| part.kind != BlockKind::ToolCall && part.content.end > 0);
        self.push(step, TranscriptItem::Call { number: index + 1, call_id: call.id, reply });
        self.push_tools(step);
    }

    fn new_input(&mut self, index: usize) -> Vec<TranscriptItem> {
        let prompts = self.prompts;
        let Some(call) = prompts.get(&index) else { return Vec::new() };
        let earlier = self.session.predecessors[index].and_then(|index| prompts.get(&index));
        let old = earlier.map_or(&[][..], |earlier| &earlier.prompt);
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for operation in diff_items(&identities(old), &identities(&call.prompt)) {
            let (tag, old_range, new_range) = operation.as_tag_tuple();
            if tag != DiffTag::Equal {
                removed.extend(&old[old_range]);
                added.extend(new_range);
            }
        }
        let question = call.question();
        let is_question = |position| question.is_some_and(|question| question.block as usize == position);
        // A user may say the same thing twice, or start afresh with the same question.
        let is_new_turn = earlier.is_none_or(|earlier| earlier.trace_id != call.trace_id);
        // An app may keep a question in its history without the passages that it first stood with.
        let was_answered =
            |block: &Block| block.role == Role::Assistant && self.shown.contains(&block.text.hash);
        let last_answer = call.prompt.iter().rposition(was_answered).filter(|_| earlier.is_some());
        let is_compacted =
            call.cache.change.as_ref().is_some_and(|change| change.culprit == Culprit::Compaction);
        let is_old_question = |position: usize| {
            let block = &call.prompt[position];
            (block.role, block.kind) == (Role::User, BlockKind::Text)
                && Some(position) < last_answer
                && !is_compacted
        };
        let is_own_task = self.nesting.sub_agent_of(self.session, Step::Call(index)).is_some();
        let shows_question = self.shows_question(index) && !is_own_task;
        added.retain(|position| {
            let block = &call.prompt[*position];
            let is_new =
                (block.segment.is_some() || !is_old_question(*position)) && self.is_new(block, earlier);
            let is_typed = block.is_from_user() && block.kind == BlockKind::Text;
            let is_shown = shows_question
                && is_typed
                && (is_question(*position) || self.questions.contains(&block.text.hash));
            !is_shown && (is_new || (is_question(*position) && is_new_turn))
        });
        let mut items = Vec::from_iter(self.context_edit(index, earlier, &removed));
        let skipped = added.len().saturating_sub(MAX_MESSAGES_PER_CALL);
        items.extend(
            (skipped > 0).then(|| {
                format!("{skipped} earlier parts are shown only in the prompt of call {}", index + 1)
            }),
        );
        let messages = added[skipped..].iter().flat_map(|position| parts_of(call, *position));
        let edits = items.into_iter().map(|description| TranscriptItem::ContextEdit { description });
        edits.chain(messages.map(|part| TranscriptItem::Message { part })).collect()
    }

    /// Libraries write a reply or a result in one form when it is made, and in another when it is sent back.
    fn is_new(&mut self, block: &Block, earlier: Option<&Call>) -> bool {
        let earlier_reply = earlier.map_or(&[][..], |earlier| &earlier.reply);
        match block.kind {
            BlockKind::ToolDefinition => false,
            _ if block.text.bytes == 0 || (block.role == Role::System && earlier.is_some()) => false,
            BlockKind::ToolResult if self.attach_result(block) => false,
            BlockKind::ToolCall
                if block.call_id.as_ref().is_some_and(|id| self.tool_call_ids.contains(id)) =>
            {
                false
            }
            // Gemini's results have no id, or another than their call.
            BlockKind::ToolResult if self.attach_by_name(block) => false,
            BlockKind::ToolCall if earlier_reply.iter().any(|sent| sent.name == block.name) => false,
            _ => self.shown.insert(block.text.hash),
        }
    }

    /// Whether the result belongs to a tool call that has an entry. That entry then tells the size that the model saw.
    fn attach_result(&mut self, block: &Block) -> bool {
        let Some(id) = block.call_id.as_ref().filter(|id| self.tool_call_ids.contains(*id)) else {
            return false;
        };
        let entry = self.entries.iter_mut().rev().find_map(|entry| match &mut entry.item {
            TranscriptItem::Tool { tool } if tool.tool_call_id.as_ref() == Some(id) => Some(tool),
            _ => None,
        });
        if let Some(tool) = entry {
            tool.result.get_or_insert_with(|| block.text.into());
        }
        true
    }

    /// Whether the last call asked for that tool. The first such request without a result then gets this one.
    fn attach_by_name(&mut self, block: &Block) -> bool {
        let since_last_call = self
            .entries
            .iter_mut()
            .rev()
            .take_while(|entry| !matches!(entry.item, TranscriptItem::Call { .. }));
        let mut of_tool: Vec<&mut ToolUse> = Vec::new();
        for entry in since_last_call {
            if let TranscriptItem::Tool { tool } = &mut entry.item
                && Some(&tool.name) == block.name.as_ref()
            {
                of_tool.push(tool);
            }
        }
        let was_asked = !of_tool.is_empty();
        if let Some(tool) = of_tool.into_iter().rfind(|tool| tool.result.is_none()) {
            tool.result = Some(block.text.into());
        }
        was_asked
    }

    fn context_edit(&self, index: usize, earlier: Option<&Call>, removed: &[&Block]) -> Option<String> {
        let call = &self.session.calls[index];
        match &call.facts.context_edit {
            Some(edit) if edit.compacted => return Some("The provider compacted the context".into()),
            Some(edit) if edit.cleared_tokens > Some(0) || edit.cleared_tool_uses > Some(0) => {
                return Some("The provider cleared tool results from the context".into());
            }
            _ => {}
        }
        let is_same_run = earlier?.agent_span_id == call.agent_span_id
            || self.nesting.sub_agent_of(self.session, Step::Call(index)).is_none();
        let gone =
            removed.iter().filter(|block| block.role != Role::System && block.kind != BlockKind::Reasoning);
        let had_answers = gone.clone().any(|block| block.role != Role::User);
        let what = match call.cache.change.as_ref().map(|change| change.culprit) {
            _ if !is_same_run || !had_answers => return None,
            Some(Culprit::Compaction) => "Context compacted",
            Some(Culprit::ToolResultsCleared) => "Tool results cleared",
            _ if call.usage.input_tokens >= earlier?.usage.input_tokens => return None,
            _ => "Context shortened",
        };
        let parts = gone.count();
        Some(format!("{what}: {parts} earlier {} left the prompt", if parts == 1 { "part" } else { "parts" }))
    }
}

/// What the app put around the question, in its message, is shown apart from it.
fn parts_of(call: &Call, position: usize) -> Vec<PromptPart> {
    let block = &call.prompt[position];
    let whole = PromptPart { segment: main_segment(call, position), ..PromptPart::new(position, block) };
    let added = |part: PromptPart| PromptPart { is_added_by_app: true, ..part };
    if block.segment.is_some() {
        return vec![added(whole)];
    }
    let Some(question) = call.question() else { return vec![whole] };
    let asked_at = question.block as usize;
    if asked_at != position {
        let between = &call.prompt[position.min(asked_at) + 1..=position.max(asked_at)];
        let is_beside = block.kind == BlockKind::Text && between.iter().all(|block| block.continues_message);
        let is_tagged = whole.segment != Some(SegmentKind::UserInput)
            || call.injected_blocks.contains(&(position as u32));
        return vec![if is_beside && is_tagged { added(whole) } else { whole }];
    }
    let Some((start, end)) = question.bytes else { return vec![PromptPart { segment: None, ..whole }] };
    let piece = |start: u32, end: u32| PromptPart {
        content: Passage::new(block.text.hash, start as usize, end as usize),
        ..whole.clone()
    };
    let around = |start: u32, end: u32| (end - start > MAX_TAG_BYTES).then(|| added(piece(start, end)));
    let asked = PromptPart { segment: None, ..piece(start, end) };
    [around(0, start), Some(asked), around(end, block.text.bytes)].into_iter().flatten().collect()
}

/// The kind that most of a block's text belongs to.
fn main_segment(call: &Call, block: usize) -> Option<SegmentKind> {
    let bytes_in = |segment: &Segment| -> u32 {
        let parts = segment.parts.iter().filter(|part| part.block as usize == block);
        parts.map(|part| part.bytes.map_or(call.prompt[block].text.bytes, |(start, end)| end - start)).sum()
    };
    let sizes = call.segments.iter().map(|segment| (bytes_in(segment), segment.kind));
    sizes.filter(|(bytes, _)| *bytes > 0).max().map(|(_, kind)| kind)
}

fn message(role: Role, excerpt: Excerpt) -> TranscriptItem {
    let block = Block { role, text: excerpt.text, ..Block::default() };
    TranscriptItem::Message { part: PromptPart { content: excerpt.into(), ..PromptPart::new(0, &block) } }
}

/// Sub-agents that run side by side interleave. Each one's entries move up to its first.
fn gather_sub_agents(entries: Vec<TranscriptEntry>) -> Vec<TranscriptEntry> {
    let mut firsts = HashMap::default();
    let place = |(position, entry): (usize, TranscriptEntry)| {
        (entry.sub_agent.map_or(position, |sub_agent| *firsts.entry(sub_agent).or_insert(position)), entry)
    };
    let mut placed: Vec<_> = entries.into_iter().enumerate().map(place).collect();
    placed.sort_by_key(|(position, _)| *position);
    placed.into_iter().map(|(_, entry)| entry).collect()
}
