//! Disjoint sets of numbered things.

pub(super) struct Sets {
    leaders: Vec<usize>,
    sizes: Vec<usize>,
}

impl Sets {
    pub fn new(count: usize) -> Self {
        Self { leaders: (0..count).collect(), sizes: vec![1; count] }
    }

    /// Joining by size keeps this walk logarithmic.
    pub fn leader(&self, mut member: usize) -> usize {
        while self.leaders[member] != member {
            member = self.leaders[member];
        }
        member
    }

    /// Returns the leader that stays and the one that goes, unless both are in one set already.
    pub fn join(&mut self, first: usize, second: usize) -> Option<(usize, usize)> {
        let (first, second) = (self.leader(first), self.leader(second));
        if first == second {
            return None;
        }
        let (kept, gone) =
            if self.sizes[first] >= self.sizes[second] { (first, second) } else { (second, first) };
        self.leaders[gone] = kept;
        self.sizes[kept] += self.sizes[gone];
        Some((kept, gone))
    }
}
