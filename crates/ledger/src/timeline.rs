//! The calls of a pass and those before them, in order of start, with the ways from one to its predecessors.
//!
//! A call looks back a fixed distance, so it sees the same predecessors whether its session is settled at once or
//! trace by trace.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use spanledger_model::{Block, Call, CallRef, Money, SegmentPart, TraceId, TraceLedger};

use crate::prices::{Bill, Charge, InputBuckets, Model, Pricer, answer_usage, input_buckets};
use crate::segments::{Gap, is_side_pass};
use crate::stable_hash::StableHash;

/// How many calls of its session a call is compared with.
pub const SESSION_LOOKBACK: usize = 64;
/// How many calls of each of its families a call is compared with.
pub const FAMILY_LOOKBACK: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LookbackKey<'a> {
    Session(&'a str),
    /// A trace with no session id is a session of its own.
    Trace(TraceId),
    Family(u64),
}

pub(crate) struct TimelineEntry<'a> {
    pub(crate) call: &'a Call,
    pub(crate) model: Rc<Model<'a>>,
    charge: Option<Charge>,
    session: LookbackKey<'a>,
    shape: OnceCell<PromptLayout>,
}

pub(crate) struct CallTimeline<'a> {
    entries: Vec<TimelineEntry<'a>>,
    /// Indexes into `entries`, ascending. Embedding calls are in no group.
    groups: HashMap<LookbackKey<'a>, Vec<usize>>,
}

impl<'a> CallTimeline<'a> {
    pub(crate) fn new(ledgers: &'a [TraceLedger], earlier: &'a [Call], mut pricer: Pricer<'a>) -> Self {
        let mut calls: Vec<&Call> = ledgers.iter().flat_map(|ledger| &ledger.calls).chain(earlier).collect();
        // Stable, so that a call of the pass wins over its stored form.
        calls.sort_by_key(|call| call.reference());
        calls.dedup_by_key(|call| call.reference());
        let mut timeline = Self { entries: Vec::with_capacity(calls.len()), groups: HashMap::default() };
        for (index, call) in calls.into_iter().enumerate() {
            let session = call
                .context
                .session_id
                .as_deref()
                .map_or(LookbackKey::Trace(call.trace_id), LookbackKey::Session);
            if !call.is_embedding {
                for group in call.family_keys.iter().copied().map(LookbackKey::Family).chain([session]) {
                    timeline.groups.entry(group).or_default().push(index);
                }
            }
            let (model, charge) = (pricer.model(call), pricer.charge(call));
            timeline.entries.push(TimelineEntry { call, model, charge, session, shape: OnceCell::new() });
        }
        timeline
    }

    pub(crate) fn entry(&self, call: CallRef) -> &TimelineEntry<'a> {
        &self.entries[self.entries.partition_point(|entry| entry.call.reference() < call)]
    }

    /// The latest first.
    pub(crate) fn before_in_session(
        &self,
        entry: &TimelineEntry<'a>,
    ) -> impl Iterator<Item = &TimelineEntry<'a>> {
        self.before(entry.session, entry.call.reference()).take(SESSION_LOOKBACK)
    }

    /// The latest first.
    pub(crate) fn before_in_other_sessions(&self, entry: &TimelineEntry<'a>) -> Vec<&TimelineEntry<'a>> {
        let of_family =
            |key: &u64| self.before(LookbackKey::Family(*key), entry.call.reference()).take(FAMILY_LOOKBACK);
        let mut others: Vec<&TimelineEntry> = entry.call.family_keys.iter().flat_map(of_family).collect();
        others.retain(|other| {
            !other.is_in_session_of(entry) && entry.call.start.since(other.call.start) <= Call::FAMILY_HORIZON
        });
        others.sort_unstable_by_key(|other| std::cmp::Reverse(other.call.reference()));
        others.dedup_by_key(|other| other.call.reference());
        others
    }

    fn before(&self, group: LookbackKey<'a>, call: CallRef) -> impl Iterator<Item = &TimelineEntry<'a>> {
        let members = self.groups.get(&group).map_or(&[][..], Vec::as_slice);
        let count = members.partition_point(|index| self.entries[*index].call.reference() < call);
        members[..count].iter().rev().map(|index| &self.entries[*index])
    }
}

impl TimelineEntry<'_> {
    pub(crate) fn shape(&self) -> &PromptLayout {
        self.shape.get_or_init(|| PromptLayout::of(self.call))
    }

    pub(crate) fn is_in_session_of(&self, other: &Self) -> bool {
        self.session == other.session
    }

    pub(crate) fn is_by_other_agent_than(&self, other: &Self) -> bool {
        let agents = self.call.context.agent.as_ref().zip(other.call.context.agent.as_ref());
        agents.is_some_and(|(own, other)| own != other)
    }

    pub(crate) fn buckets(&self) -> InputBuckets {
        input_buckets(answer_usage(self.call))
    }

    pub(crate) fn has_long_writes(&self) -> bool {
        let inferred = self.charge.and_then(|charge| charge.inferred_long_writes);
        self.call.facts.billing.long_cache_write_tokens.or(inferred) > Some(0)
    }

    pub(crate) fn input(&self) -> u64 {
        answer_usage(self.call).input_tokens.unwrap_or(0)
    }

    /// `None` unless the rates are known: the parts of a reported cost are too rough to call any of them waste.
    pub(crate) fn bill(&self) -> Option<&Bill> {
        self.charge.as_ref().filter(|charge| charge.has_rates).map(|charge| &charge.bill)
    }

    pub(crate) fn cost_of(&self, tokens: Range<u64>) -> Option<Money> {
        self.bill().map(|bill| bill.cost_of(tokens))
    }
}

/// Where each block of a prompt stands in the billed input.
pub(crate) struct PromptLayout {
    /// Equal for blocks that are the same to the model.
    pub(crate) keys: Vec<u64>,
    /// `None` for a block that the provider took out.
    pub(crate) positions: Vec<Option<Range<u64>>>,
    /// The input that no block accounts for.
    pub(crate) hidden_tokens: u64,
    index: OnceCell<Vec<(u64, usize)>>,
}

impl PromptLayout {
    fn of(call: &Call) -> Self {
        let (sizes, hidden_tokens) = block_sizes(call);
        let gap = Gap::of(call).before_block;
        let mut position = 0;
        let mut positions = Vec::with_capacity(sizes.len());
        for (index, size) in sizes.iter().enumerate() {
            let start = position + if index == gap { hidden_tokens } else { 0 };
            position = start + size.unwrap_or(0);
            positions.push(size.map(|_| start..position));
        }
        let keys =
            call.prompt.iter().zip(&sizes).map(|(block, size)| key_of(block) ^ u64::from(size.is_none()));
        Self { keys: keys.collect(), positions, hidden_tokens, index: OnceCell::new() }
    }

    pub(crate) fn tokens(&self, block: usize) -> u64 {
        self.positions[block].as_ref().map_or(0, |position| position.end - position.start)
    }

    /// The blocks with this key, in order.
    pub(crate) fn find(&self, key: u64) -> impl Iterator<Item = usize> {
        self.find_from(key, 0)
    }

    pub(crate) fn find_from(&self, key: u64, first_block: usize) -> impl Iterator<Item = usize> {
        let index = self.index.get_or_init(|| {
            let mut index: Vec<(u64, usize)> = self.keys.iter().copied().zip(0..).collect();
            index.sort_unstable();
            index
        });
        let rest = &index[index.partition_point(|entry| *entry < (key, first_block))..];
        rest.iter().take_while(move |(found, _)| *found == key).map(|(_, block)| *block)
    }

    pub(crate) fn common_prefix(&self, other: &Self) -> usize {
        self.keys.iter().zip(&other.keys).take_while(|(own, other)| own == other).count()
    }
}

pub(crate) fn key_of(block: &Block) -> u64 {
    StableHash::of(block.text.hash.0).and_number((block.role as u64) << 8 | block.kind as u64).finish()
}

/// Divides each segment among its parts by their length.
pub(crate) fn block_sizes(call: &Call) -> (Vec<Option<u64>>, u64) {
    let mut sizes = vec![call.segments.is_empty().then_some(0); call.prompt.len()];
    let mut hidden_tokens = 0;
    for segment in &call.segments {
        let weigh = |part: &SegmentPart| {
            let text = call.prompt.get(part.block as usize)?.text;
            let bytes = part.bytes.map_or(text.bytes, |(start, end)| end.saturating_sub(start));
            Some(4 + u128::from(text.tokens) * u128::from(bytes) / u128::from(text.bytes.max(1)))
        };
        let total: u128 = segment.parts.iter().filter_map(weigh).sum();
        if total == 0 && !is_side_pass(segment) {
            hidden_tokens += segment.tokens;
        }
        let (mut weight_so_far, mut given) = (0, 0);
        for (part, weight) in segment.parts.iter().filter_map(|part| Some((part, weigh(part)?))) {
            weight_so_far += weight;
            let due = (u128::from(segment.tokens) * weight_so_far / total) as u64;
            *sizes[part.block as usize].get_or_insert(0) += due - given;
            given = due;
        }
    }
    (sizes, hidden_tokens)
}
