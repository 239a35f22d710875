//! The algorithms, one to a file. Each is a [`Recipe`]: a pure function from a rank's place to its schedule,
//! a formula for its [`Cost`], and what it needs of the network. In their notes, n is the number of ranks.
//!
//! To add one, write its file, give it a name in [`Algorithm`], and list it in [`recipes`].

mod name;
mod recipe;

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
mod weighted;

pub use name::Algorithm;
pub use recipe::{Assignment, Cost, Crowding, Degree, Recipe, Weighted};

use crate::Collective;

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
