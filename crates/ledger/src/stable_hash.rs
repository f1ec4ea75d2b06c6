//! A 64-bit hash that is the same on every machine and in every release, for values that are stored.

#[derive(Clone, Copy, Debug)]
pub(crate) struct StableHash(u64);

impl StableHash {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(0xcbf2_9ce4_8422_2325).and(bytes)
    }

    pub(crate) fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        let (words, tail) = bytes.as_chunks::<8>();
        let mut last = [0; 8];
        last[..tail.len()].copy_from_slice(tail);
        let hash =
            words.iter().chain([&last]).fold(self, |hash, word| hash.and_number(u64::from_le_bytes(*word)));
        hash.and_number(bytes.len() as u64)
    }

    pub(crate) fn and_number(self, number: u64) -> Self {
        let product = u128::from(self.0 ^ number) * 0x9e37_79b9_7f4a_7c15;
        Self((product as u64 ^ (product >> 64) as u64).wrapping_add(0x2545_f491_4f6c_dd1d))
    }

    pub(crate) fn finish(self) -> u64 {
        self.0
    }
}
