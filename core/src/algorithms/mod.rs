//! The algorithms, one to a file. Each is a pure function from a [`Place`] to a [`Schedule`], with a
//! formula for its [`Cost`]. In their notes, n is the number of ranks.

mod binomial;
mod chain;
mod circulant;
mod direct;
mod dissemination;
mod double_tree;
mod halving_doubling;
mod hierarchical;
mod pairwise;
mod recursive_doubling;
mod ring;
mod scatter_all_gather;
mod split_binary_tree;
pub(crate) mod weighted;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantArray};

use crate::Collective;
use crate::schedule::{Place, Schedule};

/// An algorithm's name. Some serve several collectives.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    FromRepr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[repr(u8)]
pub enum Algorithm {
    /// Chunks travel around rings: the fewest bytes, and the most hops.
    Ring,
    /// Up and down two binary trees, each with half of the buffer.
    DoubleTree,
    /// Pairs exchange the whole buffer, log n times.
    RecursiveDoubling,
    /// Pairs exchange ever smaller parts, and then ever larger ones.
    HalvingDoubling,
    /// Each chunk goes straight to the rank that needs it.
    Direct,
    /// Within each machine, and then between them.
    Hierarchical,
    /// Shares travel in log n hops, for any n.
    Circulant,
    /// Along a tree whose reach doubles at each hop.
    Binomial,
    /// From each rank to the next.
    Chain,
    /// The root deals out parts, which the others exchange.
    ScatterAllGather,
    /// Half of the buffer goes down each side of a tree, and the sides swap.
    SplitBinaryTree,
    /// Each rank exchanges with each other.
    Pairwise,
    /// Signals go 1, 2, 4 and more ranks ahead.
    Dissemination,
}

impl Algorithm {
    /// All names, for a message.
    #[doc(hidden)]
    pub fn names() -> String {
        Self::VARIANTS.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
    }
}

/// What one pass through a schedule costs the rank that is worst off. Amounts are in chunks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The chunks that the buffer, or each rank's share of it, is cut into.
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

/// An algorithm for one collective.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// Its name.
    pub algorithm: Algorithm,
    /// Makes one rank's schedule.
    pub schedule: fn(&Place) -> Schedule,
    /// Its cost, which is the same whichever rank asks.
    pub cost: fn(&Place) -> Cost,
}

/// The algorithms for a collective. Of two with one cost, the planner takes the earlier.
pub fn recipes(collective: Collective) -> &'static [Recipe] {
    match collective {
        Collective::AllReduce => &[
            recursive_doubling::ALL_REDUCE,
            ring::ALL_REDUCE,
            direct::ALL_REDUCE,
            halving_doubling::ALL_REDUCE,
            double_tree::ALL_REDUCE,
            hierarchical::ALL_REDUCE,
        ],
        Collective::Reduce => &[binomial::REDUCE, chain::REDUCE],
        Collective::ReduceScatter => {
            &[ring::REDUCE_SCATTER, direct::REDUCE_SCATTER, circulant::REDUCE_SCATTER]
        }
        Collective::Broadcast => &[
            binomial::BROADCAST,
            chain::BROADCAST,
            split_binary_tree::BROADCAST,
            scatter_all_gather::BROADCAST,
        ],
        Collective::AllGather => &[ring::ALL_GATHER, direct::ALL_GATHER, circulant::ALL_GATHER],
        Collective::Gather => &[direct::GATHER],
        Collective::Scatter => &[direct::SCATTER],
        Collective::AllToAll => &[pairwise::ALL_TO_ALL],
        Collective::Barrier => &[dissemination::BARRIER],
        Collective::Send | Collective::Receive => &[direct::MESSAGE],
    }
}

/// The number of doublings that reach `size`.
fn ceil_log2(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}
