//! Each prompt's sizes are estimates, but its growth over the one before it is exact. So a message keeps the size that it
//! had when it was new.

use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{Call, Timestamp};

use super::prompt::{Piece, PieceKind, resize, total_tokens};
use crate::stable_hash::StableHash;

const REMEMBERED_FOR: Duration = Duration::from_hours(2);
/// Growth further from the estimate has another cause, such as reasoning that the provider dropped.
const PLAUSIBLE_SHARE: f64 = 0.3;
const PLAUSIBLE_TOKENS: f64 = 30.0;

struct Earlier {
    sizes: Vec<(PieceKind, f32)>,
    start: Timestamp,
}

/// The latest prompt of each conversation, by its hash.
#[derive(Default)]
pub(super) struct Sizes(HashMap<u64, Earlier>);

impl Sizes {
    pub fn steady(&mut self, pieces: &mut Vec<Piece>, call: &Call) {
        let (mut hash, mut cuts) = (StableHash::of(call.model.as_deref().unwrap_or_default()), Vec::new());
        for (position, piece) in pieces.iter().enumerate() {
            cuts.extend((piece.kind == PieceKind::Reply).then_some((position, hash.finish())));
            hash = piece.after(hash);
        }
        cuts.push((pieces.len(), hash.finish()));
        let found =
            cuts.into_iter().rev().find_map(|(position, hash)| Some((position, self.0.remove(&hash)?)));
        if let Some(continued) = found.and_then(|(position, earlier)| earlier.continue_with(pieces, position))
        {
            *pieces = continued;
        }
        let sizes = pieces.iter().map(|piece| (piece.kind, piece.tokens as f32)).collect();
        self.0.insert(hash.finish(), Earlier { sizes, start: call.start });
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.0.retain(|_, earlier| now.since(earlier.start) <= REMEMBERED_FOR);
    }
}

impl Earlier {
    /// `pieces` are new from `position` on.
    fn continue_with(&self, pieces: &[Piece], position: usize) -> Option<Vec<Piece>> {
        let (old, new) = pieces.split_at(position);
        let mut shown = old.iter().filter(|piece| !piece.is_hidden());
        let mut continued = Vec::with_capacity(pieces.len() + 1);
        for (kind, tokens) in &self.sizes {
            let sized = Piece::new(*kind, 0, f64::from(*tokens));
            continued.push(if sized.is_hidden() {
                sized
            } else {
                Piece { tokens: sized.tokens, ..*shown.next()? }
            });
        }
        let (growth, estimate) = (total_tokens(pieces) - total_tokens(&continued), total_tokens(new));
        let tolerance = if new.is_empty() { 0.5 } else { PLAUSIBLE_TOKENS.max(estimate * PLAUSIBLE_SHARE) };
        continued.extend(new);
        resize(&mut continued[self.sizes.len()..], growth);
        (growth > -0.5 && (growth - estimate).abs() <= tolerance).then_some(continued)
    }
}
