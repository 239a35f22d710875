//! Reduce-scatter and all-gather in ⌈log n⌉ hops for any n, with as few bytes as a ring.
//!
//! In reduce-scatter a rank starts in charge of the n shares from its own onwards. At each hop it
//! passes the further half of them to the rank that owns the first of that half. All-gather is the
//! same in reverse. With 5 ranks, the spans are 5, 3, 2, 1.

use super::name::Algorithm;
use super::recipe::{Cost, Recipe, ceil_log2};
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Lane, Place, Schedule};

pub const REDUCE_SCATTER: Recipe = Recipe::new(Algorithm::Circulant, reduce_scatter, reducing_cost);

pub const ALL_GATHER: Recipe = Recipe::new(Algorithm::Circulant, all_gather, cost);

/// The span before and after each hop of reduce-scatter.
fn halvings(size: usize) -> impl DoubleEndedIterator<Item = (usize, usize)> {
    (0..ceil_log2(size)).map(move |hop| (size.div_ceil(1 << hop), size.div_ceil(2 << hop)))
}

fn reduce_scatter(place: &Place) -> Schedule {
    let mut lane = Lane::default();
    for (span, kept) in halvings(place.size) {
        (kept..span).for_each(|share| lane.send(place.ahead(share), place.ahead(kept)));
        for share in 0..span - kept {
            lane.reduce(place.ahead(share), [Own, Peer(place.behind(kept))], kept == 1);
        }
    }
    if place.size == 1 {
        lane.reduce(0, [Own], true);
    }
    vec![lane]
}

fn all_gather(place: &Place) -> Schedule {
    let mut lane = Lane::default();
    for (span, held) in halvings(place.size).rev() {
        (0..span - held).for_each(|share| lane.send(place.ahead(share), place.behind(held)));
        (held..span).for_each(|share| lane.receive(place.ahead(share), place.ahead(held)));
    }
    lane.keep(place.rank);
    vec![lane]
}

fn cost(place: &Place) -> Cost {
    let load = place.size - 1;
    Cost { parts: 1, hops: ceil_log2(place.size), path: load, load, ..Cost::default() }
}

fn reducing_cost(place: &Place) -> Cost {
    let cost = cost(place);
    Cost { reduced: cost.load, waits: cost.hops, partials: cost.load / 2, ..cost }
}
