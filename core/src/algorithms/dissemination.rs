//! A barrier in ⌈log n⌉ hops: each rank passes on all it has heard to the ranks 1, 2, 4... ahead.

use super::name::Algorithm;
use super::recipe::{Cost, Recipe, ceil_log2};
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Lane, Place, Schedule};

pub const BARRIER: Recipe =
    Recipe { takes_leaves: true, ..Recipe::new(Algorithm::Dissemination, schedule, cost) };

fn schedule(place: &Place) -> Schedule {
    let mut lane = Lane::default();
    for distance in (0..ceil_log2(place.size)).map(|level| 1 << level) {
        lane.send(0, place.ahead(distance));
        lane.reduce(0, [Own, Peer(place.behind(distance))], false);
    }
    lane.reduce(0, [Own], true);
    vec![lane]
}

fn cost(place: &Place) -> Cost {
    let hops = ceil_log2(place.size);
    Cost { parts: 1, hops, path: hops, load: hops, reduced: hops, ..Cost::default() }
}
