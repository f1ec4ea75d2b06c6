//! Puts a summary in place of the history once a prompt passes a size. The latest step of the conversation stays.

use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::Timestamp;

use super::Compaction;
use super::prompt::{Piece, PieceKind, instruction_count, mark_last, total_tokens};
use crate::stable_hash::StableHash;

/// A conversation that pauses for longer is summarised again.
const REMEMBERED_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Default)]
pub(super) struct Compactor {
    /// When each summary was last used, by the hash of the messages that it stands for.
    summaries: HashMap<u64, Timestamp>,
}

/// A place before a reply, with the hash of the messages up to there.
#[derive(Clone, Copy)]
struct Cut {
    position: usize,
    hash: u64,
}

impl Compactor {
    /// Returns the prompt of the request for a new summary, if one is made.
    pub fn compact(
        &mut self,
        pieces: &mut Vec<Piece>,
        Compaction { at_tokens, summary_tokens }: Compaction,
        session: StableHash,
        now: Timestamp,
    ) -> Option<Vec<Piece>> {
        let (head, cuts) = cuts(pieces, session);
        let summarised = |cut: Option<Cut>, end: usize| match cut {
            Some(cut) => {
                let summary = Piece::new(PieceKind::Message, cut.hash, summary_tokens as f64);
                [&pieces[..head], &[summary], &pieces[cut.position..end]].concat()
            }
            None => pieces[..end].to_vec(),
        };
        let mut current = cuts.iter().copied().rfind(|cut| self.summaries.contains_key(&cut.hash));
        let mut request = None;
        if let Some(latest) = cuts.last().copied()
            && total_tokens(&summarised(current, pieces.len())) > at_tokens as f64
        {
            let mut history = summarised(current, latest.position);
            // A summary that is about as long as what it replaces gains nothing.
            if total_tokens(&history[head..]) > 2.0 * summary_tokens as f64 {
                if pieces[latest.position..].iter().any(|piece| piece.is_breakpoint) {
                    mark_last(&mut history);
                }
                (current, request) = (Some(latest), Some(history));
            }
        }
        self.summaries.insert(current?.hash, now);
        *pieces = summarised(current, pieces.len());
        request
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.summaries.retain(|_, used_at| now.since(*used_at) <= REMEMBERED_FOR);
    }
}

/// With the number of pieces before the first message.
fn cuts(pieces: &[Piece], session: StableHash) -> (usize, Vec<Cut>) {
    let head = instruction_count(pieces);
    let (mut messages, mut cuts) = (session, Vec::new());
    for (position, piece) in pieces.iter().enumerate().skip(head) {
        if piece.kind == PieceKind::Reply && position > head {
            cuts.push(Cut { position, hash: messages.finish() });
        }
        messages = piece.after(messages);
    }
    (head, cuts)
}
