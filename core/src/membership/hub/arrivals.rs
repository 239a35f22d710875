//! The ranks that have reached a point at which they wait for all others.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::Rank;

#[derive(Default)]
pub struct Arrivals {
    pub ranks: BTreeSet<Rank>,
    /// Ticks since the first rank arrived.
    pub age: u32,
    /// The shortest deadline that any of the ranks has.
    pub deadline: Option<Duration>,
}

impl Arrivals {
    pub fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

    pub fn add(&mut self, rank: Rank, deadline: Option<Duration>) {
        self.ranks.insert(rank);
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    pub fn tick(&mut self) {
        if !self.is_empty() {
            self.age = self.age.saturating_add(1);
        }
    }
}
