//! What the hub knows about one control socket.

use std::collections::{BTreeMap, BTreeSet};

use crate::Rank;
use crate::wire::{Joining, Route};

/// Names one control socket to the hub. Unlike a rank, it stays the same from one epoch to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat(pub(super) u64);

/// The process or tab at the other end of a control socket: a member, or one that waits to become one.
#[derive(Default)]
pub struct Client {
    /// What it said about itself when it joined.
    pub joining: Joining,
    /// Its member id, which it gets when it is first admitted.
    pub id: usize,
    /// Its rank in this epoch, or `None` until it is admitted.
    pub rank: Option<Rank>,
    /// Ticks since its last message.
    pub silent_ticks: u32,
    /// Whether it holds the state of an elastic group.
    pub has_state: bool,
    /// How many of its links have broken since the group last agreed on a call.
    pub broken_links: u32,
    /// For each peer that the first route did not reach, the route to start with in later epochs.
    pub routes: BTreeMap<Seat, Route>,
    /// Once it has closed the group, the ranks that have yet to release it.
    pub held_by: Option<BTreeSet<Rank>>,
    /// Ticks for which it has waited to be admitted, or to be released.
    pub waited_ticks: u32,
}

impl Client {
    /// Whether it has closed the group and no rank needs it, so that it may hang up without failing the group.
    pub fn is_released(&self) -> bool {
        self.held_by.as_ref().is_some_and(BTreeSet::is_empty)
    }
}
