//! What an algorithm tells the planner about itself.

use super::name::Algorithm;
use crate::Rank;
use crate::schedule::{Place, Schedule};

/// An algorithm for one collective. The planner knows nothing else about it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Recipe {
    /// Its name.
    pub algorithm: Algorithm,
    /// Makes one rank's schedule.
    pub schedule: fn(&Place) -> Schedule,
    /// Its cost, which is the same whichever rank asks.
    pub cost: fn(&Place) -> Cost,
    /// The links that a rank needs.
    pub links: Degree,
    /// How much of a machine's traffic passes through the network port that its ranks share.
    pub crowding: Crowding,
    /// Whether it uses [`Place::channels`]. Otherwise it is given 1.
    pub has_channels: bool,
    /// Whether slow ranks can be left out of it, to deal with one parent each as leaves. That needs chunks
    /// which belong to no rank in particular.
    pub takes_leaves: bool,
    /// Its variant in which faster ranks do more of the work, if it has one.
    pub weighted: Option<Weighted>,
}

impl Recipe {
    /// An algorithm with few links, in which any rank may send to another machine, and that has no
    /// channels, leaves or weighted variant.
    pub(super) const fn new(
        algorithm: Algorithm,
        schedule: fn(&Place) -> Schedule,
        cost: fn(&Place) -> Cost,
    ) -> Self {
        Self {
            algorithm,
            schedule,
            cost,
            links: Degree::Few,
            crowding: Crowding::EveryRank,
            has_channels: false,
            takes_leaves: false,
            weighted: None,
        }
    }
}

/// The links that the best-connected rank needs.
#[derive(Clone, Copy)]
pub enum Degree {
    /// A fixed number, or a small multiple of log n.
    Few,
    /// One to each other rank.
    ToAll,
    /// As many as this says.
    Counted(fn(&Place) -> usize),
}

impl Degree {
    /// Whether a rank needs more than `limit`. Few links are never too many.
    pub(crate) fn exceed(self, limit: usize, place: &Place) -> bool {
        match self {
            Self::Few => false,
            Self::ToAll => place.size - 1 > limit,
            Self::Counted(count) => count(place) > limit,
        }
    }
}

/// Whose traffic passes through a machine's port, when each machine's ranks are neighbours.
#[derive(Clone, Copy)]
pub enum Crowding {
    /// One rank's, because ranks send to their neighbours only.
    OneRank,
    /// That of all the machine's ranks.
    EveryRank,
    /// As many chunks as this says.
    Chunks(fn(&Place) -> usize),
}

impl Crowding {
    /// The load on the busiest port, as a multiple of one rank's load.
    pub(crate) fn factor(self, place: &Place, cost: &Cost) -> f64 {
        match self {
            Self::OneRank => 1.0,
            Self::EveryRank => place.most_per_machine() as f64,
            Self::Chunks(chunks) => chunks(place) as f64 / cost.load as f64,
        }
    }
}

/// A variant of an algorithm in which each chunk has an owner, and faster ranks own more.
#[derive(Clone, Copy)]
pub struct Weighted {
    /// Picks the owners, given each rank's bandwidth.
    pub assign: fn(&[u64]) -> Assignment,
    /// Makes one rank's schedule, given each chunk's owner.
    pub schedule: fn(&Place, &[Rank]) -> Schedule,
    /// Its cost, given each chunk's owner.
    pub cost: fn(&Place, &[Rank]) -> Cost,
}

/// Who owns which chunk in a [`Weighted`] variant.
pub struct Assignment {
    /// By chunk.
    pub owners: Vec<Rank>,
    /// The bandwidth at which the heaviest load takes as long as the last rank to finish takes over its own.
    pub bandwidth: u64,
}

/// What one pass through a schedule costs the rank that is worst off. Amounts are in chunks.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Cost {
    /// The chunks that the buffer, or each rank's share of it, is split into.
    pub parts: usize,
    /// The longest chain of messages, each waiting for the one before.
    pub hops: usize,
    /// Chunks sent one after another, from the first step of any rank to the last.
    pub path: usize,
    /// Chunks that a rank sends, or receives.
    pub load: usize,
    /// Chunks that a rank receives to reduce.
    pub reduced: usize,
    /// Reductions that each wait for the one before. On a GPU each is one wait.
    pub waits: usize,
    /// Chunks of `load` that travel as partial results, which may be wider than the elements.
    pub partials: usize,
}

/// The number of doublings that reach `size`.
pub(super) fn ceil_log2(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}
