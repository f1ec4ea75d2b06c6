//! Counts the tokens of one piece of text by byte-pair encoding.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use foldhash::quality::RandomState;

/// A longer piece, such as a megabyte of one character, is counted in slices of this size.
const MAX_PIECE_BYTES: usize = 4096;
const MAX_REMEMBERED_BYTES: usize = u8::MAX as usize;
const REMEMBERED_SLOTS: usize = 1 << 17;

pub(super) static O200K: LazyLock<Vocabulary> =
    LazyLock::new(|| Vocabulary::read(include_bytes!(concat!(env!("OUT_DIR"), "/o200k_base"))));
pub(super) static CL100K: LazyLock<Vocabulary> =
    LazyLock::new(|| Vocabulary::read(include_bytes!(concat!(env!("OUT_DIR"), "/cl100k_base"))));

pub(super) struct Vocabulary {
    ranks: HashMap<&'static [u8], u32>,
    /// Recent pieces, shared by all threads. A slot holds the hash of one, and in its lowest byte the count.
    remembered: Box<[AtomicU64]>,
    hasher: RandomState,
}

impl Vocabulary {
    /// `listing` has the tokens in order of rank, each after its length.
    fn read(mut listing: &'static [u8]) -> Self {
        let tokens = std::iter::from_fn(|| {
            let length = *listing.split_off_first()?;
            listing.split_off(..usize::from(length))
        });
        Self {
            ranks: tokens.collect::<Vec<_>>().into_iter().zip(0..).collect(),
            remembered: (0..REMEMBERED_SLOTS).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::default(),
        }
    }

    pub fn count(&self, piece: &[u8]) -> usize {
        if piece.len() == 1 {
            return 1;
        }
        if piece.len() > MAX_REMEMBERED_BYTES {
            return piece.chunks(MAX_PIECE_BYTES).map(|slice| self.count_by_merging(slice)).sum();
        }
        let hash = self.hasher.hash_one(piece);
        let slot = &self.remembered[(hash >> 8) as usize % REMEMBERED_SLOTS];
        let remembered = slot.load(Ordering::Relaxed);
        if remembered >> 8 == hash >> 8 {
            return usize::from(remembered as u8);
        }
        let count = if self.ranks.contains_key(piece) { 1 } else { self.count_by_merging(piece) };
        slot.store(hash >> 8 << 8 | count as u64, Ordering::Relaxed);
        count
    }

    /// Starts from single bytes, and joins the two neighbours with the lowest rank until none make a token.
    fn count_by_merging(&self, piece: &[u8]) -> usize {
        let pair =
            |start: usize, end: usize| Some(Reverse((*self.ranks.get(&piece[start..end])?, start, end)));
        // For each byte that begins a token: where the token before it begins, and where it ends itself.
        let mut tokens: Vec<Option<(usize, usize)>> =
            (0..piece.len()).map(|start| Some((start.saturating_sub(1), start + 1))).collect();
        let mut pairs: BinaryHeap<_> = (2..=piece.len()).filter_map(|end| pair(end - 2, end)).collect();
        while let Some(Reverse((_, start, end))) = pairs.pop() {
            let Some((before, middle)) = tokens[start] else { continue };
            if tokens.get(middle) != Some(&Some((start, end))) {
                continue;
            }
            (tokens[start], tokens[middle]) = (Some((before, end)), None);
            if start > 0 {
                pairs.extend(pair(before, end));
            }
            if let Some(Some((next_before, next_end))) = tokens.get_mut(end) {
                *next_before = start;
                pairs.extend(pair(start, *next_end));
            }
        }
        tokens.iter().flatten().count()
    }
}
