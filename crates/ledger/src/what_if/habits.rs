//! What one call doesn't show of its agent, and others do.

use foldhash::{HashMap, HashSet};
use spanledger_model::Call;

use super::prompt::{Piece, PieceKind, Prompt, instruction_count, mark_last, nearest_end};
use crate::prices::{answer_usage, input_buckets};
use crate::stable_hash::StableHash;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Habit {
    /// Some libraries leave out a count that is zero, and others every count of the cache.
    pub reports_cache: bool,
    pub writes_for_long: bool,
    /// Its prompts grow within a session, so the end of one is worth caching.
    pub converses: bool,
    sets_breakpoints: bool,
    marks_last_message: bool,
}

#[derive(Default)]
pub(super) struct Habits {
    of_agents: HashMap<u64, Habit>,
    /// Hashes of the prefixes at which a read has ended, which proves a breakpoint there.
    breakpoints: HashSet<u64>,
}

/// Calls of one service, agent and library.
pub(super) fn agent_key(call: &Call) -> u64 {
    let names = [call.context.service.as_ref(), call.context.agent.as_ref(), call.scopes.first()];
    names
        .into_iter()
        .fold(StableHash::of(""), |hash, name| hash.and(name.map_or("", String::as_str)))
        .finish()
}

pub(super) fn session_hash(call: &Call) -> StableHash {
    call.context.session_id.as_ref().map_or_else(|| StableHash::of(call.trace_id.0), StableHash::of)
}

impl Habits {
    pub fn learn(&mut self, calls: &[Call], prompts: &[Option<Prompt>]) {
        let mut lengths: HashMap<(u64, u64), usize> = HashMap::default();
        for (call, prompt) in calls.iter().zip(prompts) {
            let (agent, buckets) = (agent_key(call), input_buckets(answer_usage(call)));
            let habit = self.of_agents.entry(agent).or_default();
            habit.reports_cache |= call.usage.reports_cache();
            habit.writes_for_long |= call.facts.billing.long_cache_write_tokens > Some(0);
            let Some(prompt) = prompt else { continue };
            let earlier = lengths.insert((agent, session_hash(call).finish()), call.prompt.len());
            let has_reply = prompt.pieces.iter().any(|piece| piece.kind == PieceKind::Reply);
            habit.converses |= has_reply && earlier.is_some_and(|length| length < call.prompt.len());
            if !prompt.needs_breakpoints || buckets.read + buckets.write == 0 {
                continue;
            }
            let last_message = prompt.pieces.iter().rfind(|piece| !piece.is_hidden());
            habit.sets_breakpoints = true;
            habit.marks_last_message |= last_message.is_some_and(|piece| piece.is_breakpoint);
            if buckets.read > 0 && !prompt.shows_breakpoints {
                let read = &prompt.pieces[..=nearest_end(&prompt.pieces, buckets.read as f64)];
                if read.iter().all(Piece::is_instruction) {
                    let prefix = read.iter().fold(StableHash::of(""), |prefix, piece| piece.after(prefix));
                    self.breakpoints.insert(prefix.finish());
                }
            }
        }
    }

    pub fn of(&self, call: &Call) -> Habit {
        self.of_agents.get(&agent_key(call)).copied().unwrap_or_default()
    }

    /// Adds those that the counts cannot show: any before the last, and all in a prompt that was too short to cache.
    pub fn add_breakpoints(&self, habit: Habit, prompt: &mut Prompt, is_too_short: bool) {
        if !prompt.needs_breakpoints || prompt.shows_breakpoints {
            return;
        }
        let instructions = instruction_count(&prompt.pieces);
        if is_too_short && habit.sets_breakpoints {
            let marked = if habit.marks_last_message { prompt.pieces.len() } else { instructions };
            mark_last(&mut prompt.pieces[..marked]);
        }
        let last = prompt.pieces.iter().rposition(|piece| piece.is_breakpoint).unwrap_or(0);
        let mut prefix = StableHash::of("");
        for piece in &mut prompt.pieces[..instructions.min(last)] {
            prefix = piece.after(prefix);
            piece.is_breakpoint |= self.breakpoints.contains(&prefix.finish());
        }
    }
}
