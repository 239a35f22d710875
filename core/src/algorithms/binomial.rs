//! Broadcast down, and reduce up, a tree in which the number of ranks reached doubles at each send.
//!
//! log n hops, but the root handles log n buffers: for small ones. By position, with 6 ranks:
//!
//! ```text
//! 0 → 4 → 5
//!   → 2 → 3
//!   → 1
//! ```

use super::name::Algorithm;
use super::recipe::{Cost, Recipe, ceil_log2};
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Lane, Place, Schedule};

pub const BROADCAST: Recipe =
    Recipe { takes_leaves: true, ..Recipe::new(Algorithm::Binomial, broadcast, cost) };

pub const REDUCE: Recipe =
    Recipe { takes_leaves: true, ..Recipe::new(Algorithm::Binomial, reduce, reducing_cost) };

fn parent(position: usize) -> Option<usize> {
    position.checked_sub(1).map(|before| position & before)
}

/// Smallest subtree first.
fn children(position: usize, size: usize) -> impl DoubleEndedIterator<Item = usize> {
    let levels = ceil_log2(size).min(position.trailing_zeros() as usize);
    (0..levels).map(move |level| position + (1 << level)).filter(move |&child| child < size)
}

fn broadcast(place: &Place) -> Schedule {
    let parent = parent(place.position());
    let mut lane = Lane::default();
    if let Some(parent) = parent {
        lane.receive(0, place.at(parent));
    }
    children(place.position(), place.size).rev().for_each(|child| lane.send(0, place.at(child)));
    if parent.is_none() {
        lane.keep(0);
    }
    vec![lane]
}

fn reduce(place: &Place) -> Schedule {
    let parent = parent(place.position());
    let children = children(place.position(), place.size).map(|child| Peer(place.at(child)));
    let mut lane = Lane::default();
    lane.reduce(0, [Own].into_iter().chain(children), parent.is_none());
    if let Some(parent) = parent {
        lane.send(0, place.at(parent));
    }
    vec![lane]
}

fn cost(place: &Place) -> Cost {
    let load = ceil_log2(place.size);
    Cost { parts: 1, hops: place.size.ilog2() as usize, path: load, load, ..Cost::default() }
}

fn reducing_cost(place: &Place) -> Cost {
    let cost = cost(place);
    Cost { reduced: cost.load, waits: cost.hops, partials: cost.load.saturating_sub(1), ..cost }
}
