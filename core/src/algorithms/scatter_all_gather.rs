//! Broadcast in which the root gives each other rank one chunk, and they pass theirs to each other.
//!
//! Two hops, and no rank sends more than the buffer once, but a link to every other rank.

use super::name::Algorithm;
use super::recipe::{Cost, Degree, Recipe};
use crate::schedule::{Lane, Place, Schedule};

pub const BROADCAST: Recipe = Recipe {
    links: Degree::ToAll,
    takes_leaves: true,
    ..Recipe::new(Algorithm::ScatterAllGather, schedule, cost)
};

fn schedule(place: &Place) -> Schedule {
    let chunks = place.size - 1;
    let holder = |chunk: usize| place.at(chunk + 1);
    let mut lane = Lane::default();
    if let Some(mine) = place.position().checked_sub(1) {
        lane.receive(mine, place.root);
        (1..chunks).for_each(|distance| lane.send(mine, holder((mine + distance) % chunks)));
        for chunk in (1..chunks).map(|distance| (mine + chunks - distance) % chunks) {
            lane.receive(chunk, holder(chunk));
        }
    } else {
        (0..chunks).for_each(|chunk| lane.send(chunk, holder(chunk)));
        (0..chunks.max(1)).for_each(|chunk| lane.keep(chunk));
    }
    vec![lane]
}

fn cost(place: &Place) -> Cost {
    let load = place.size - 1;
    Cost {
        parts: load.max(1),
        hops: load.min(2),
        path: (2 * load).saturating_sub(1),
        load,
        ..Cost::default()
    }
}
