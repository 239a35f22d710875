//! All-reduce up and down two binary trees, each carrying half of the buffer.
//!
//! About 2 log n hops; a rank sends the buffer twice. An inner node of one tree is a leaf of the
//! other, so no rank does both trees' heavy work. With 6 ranks:
//!
//! ```text
//!       3              4
//!     1   5          2   0
//!    0 2 4          1 3 5
//! ```

use super::name::Algorithm;
use super::recipe::{Cost, Recipe};
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Lane, Place};

pub const ALL_REDUCE: Recipe = Recipe {
    takes_leaves: true,
    ..Recipe::new(Algorithm::DoubleTree, |place| vec![tree(place, 0), tree(place, 1)], cost)
};

/// The second tree is the first with every rank moved on by one.
fn tree(place: &Place, half: usize) -> Lane {
    let node = place.behind(half) + 1;
    let rank_of = |node: usize| (node - 1 + half) % place.size;
    let parent = parent(node, place.size).map(rank_of);
    let children = || children(node, place.size).map(rank_of);

    let mut lane = Lane::default();
    lane.reduce(half, [Own].into_iter().chain(children().map(Peer)), parent.is_none());
    if let Some(parent) = parent {
        lane.send(half, parent);
        lane.receive(half, parent);
    }
    children().for_each(|child| lane.send(half, child));
    lane
}

/// Nodes are numbered 1 to `size` from left to right, so a node's lowest set bit is its height and the
/// odd ones are leaves. Nodes beyond `size` are skipped.
fn parent(node: usize, size: usize) -> Option<usize> {
    let above = |&node: &usize| {
        let height = 1 << node.trailing_zeros();
        (2 * height <= size).then_some((node - height) | (2 * height))
    };
    std::iter::successors(Some(node), above).skip(1).find(|&node| node <= size)
}

fn children(node: usize, size: usize) -> impl Iterator<Item = usize> {
    let mut reaches = (0..node.trailing_zeros()).rev().map(|level| 1 << level);
    let left = reaches.clone().next().map(|reach| node - reach);
    let right = reaches.find(|reach| node + reach <= size).map(|reach| node + reach);
    left.into_iter().chain(right)
}

fn cost(place: &Place) -> Cost {
    let depth = place.size.ilog2() as usize;
    let (load, reduced) = match place.size {
        1 => (0, 0),
        2 => (2, 1),
        3 => (3, 2),
        _ => (4, 2),
    };
    // On the way down a rank serves its children in turn; on the way up they share its link.
    let path = (2 * depth * reduced).max(load);
    Cost { parts: 2, hops: 2 * depth, path, load, reduced, waits: depth, partials: load / 4 }
}
