//! Broadcast in which the root streams one half of the buffer down each of its two subtrees, and each
//! rank then swaps halves with its twin in the other subtree.
//!
//! About log n hops; a rank sends 1.5 buffers at most. The root serves a rank that has no twin.
//! By position, with 8 ranks, where 1 and 2, 3 and 4, 5 and 6 are twins:
//!
//! ```text
//!          0
//!      1       2
//!    3   5   4   6
//!   7
//! ```

use super::name::Algorithm;
use super::recipe::{Cost, Recipe};
use crate::schedule::{Lane, Place, Schedule};

pub const BROADCAST: Recipe =
    Recipe { takes_leaves: true, ..Recipe::new(Algorithm::SplitBinaryTree, schedule, cost) };

fn schedule(place: &Place) -> Schedule {
    // Each subtree is a heap: node i has children 2i + 1 and 2i + 2.
    let rank_of = |half: usize, node: usize| {
        Some(1 + 2 * node + half).filter(|&at| at < place.size).map(|at| place.at(at))
    };
    let mut lanes = vec![Lane::default(), Lane::default()];
    let Some(index) = place.position().checked_sub(1) else {
        let without_twin = place.size.is_multiple_of(2).then(|| place.at(place.size - 1));
        for (half, lane) in lanes.iter_mut().enumerate() {
            let targets = rank_of(half, 0).into_iter().chain(without_twin.filter(|_| half == 1));
            targets.for_each(|rank| lane.send(half, rank));
            lane.keep(half);
        }
        return lanes;
    };

    let (half, node) = (index % 2, index / 2);
    let parent = node.checked_sub(1).and_then(|before| rank_of(half, before / 2));
    let twin = rank_of(1 - half, node);
    lanes[half].receive(half, parent.unwrap_or(place.root));
    for rank in [rank_of(half, 2 * node + 1), rank_of(half, 2 * node + 2), twin].into_iter().flatten() {
        lanes[half].send(half, rank);
    }
    lanes[1 - half].receive(1 - half, twin.unwrap_or(place.root));
    lanes
}

fn cost(place: &Place) -> Cost {
    let levels = |nodes: usize| (usize::BITS - nodes.leading_zeros()) as usize;
    let twins = (place.size - 1) / 2;
    let hops = levels(place.size / 2).max(if twins > 0 { levels(twins) + 1 } else { 0 });
    let load = match place.size {
        1 => 0,
        2 | 3 | 5 => 2,
        _ => 3,
    };
    Cost { parts: 2, hops, path: (2 * hops).saturating_sub(1).max(load), load, ..Cost::default() }
}
