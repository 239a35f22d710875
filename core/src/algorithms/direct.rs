//! Every chunk goes straight to the rank that needs it.
//!
//! One hop, or two for all-reduce, and as few bytes as a ring, but a link to every other rank. A share's
//! owner reduces all contributions in one kernel, so nothing travels in a wider type.

use super::name::Algorithm;
use super::recipe::{Cost, Degree, Recipe};
use super::{chain, weighted};
use crate::schedule::{Lane, Place, Schedule};

const fn recipe(schedule: fn(&Place) -> Schedule, cost: fn(&Place) -> Cost) -> Recipe {
    Recipe { links: Degree::ToAll, ..Recipe::new(Algorithm::Direct, schedule, cost) }
}

pub const ALL_REDUCE: Recipe = Recipe {
    takes_leaves: true,
    weighted: Some(weighted::ALL_REDUCE),
    ..recipe(
        |place| lane(place, &[reduce_scatter, all_gather]),
        |place| Cost { parts: place.size, ..reducing_cost(place, 2) },
    )
};
pub const REDUCE_SCATTER: Recipe =
    recipe(|place| lane(place, &[reduce_scatter]), |place| reducing_cost(place, 1));
pub const ALL_GATHER: Recipe = recipe(|place| lane(place, &[all_gather, keep]), |place| cost(place, 1));
pub const GATHER: Recipe = recipe(|place| lane(place, &[gather]), |place| cost(place, 1));
pub const SCATTER: Recipe = recipe(|place| lane(place, &[scatter]), |place| cost(place, 1));

/// A message is a broadcast in a group of its two ends.
pub const MESSAGE: Recipe = Recipe { algorithm: Algorithm::Direct, takes_leaves: false, ..chain::BROADCAST };

fn lane(place: &Place, phases: &[fn(&Place, &mut Lane)]) -> Schedule {
    let mut lane = Lane::default();
    phases.iter().for_each(|phase| phase(place, &mut lane));
    vec![lane]
}

fn reduce_scatter(place: &Place, lane: &mut Lane) {
    place.others().for_each(|owner| lane.send(owner, owner));
    let sources = (0..place.size).map(|rank| place.source(rank));
    lane.reduce(place.rank, sources, true);
}

fn all_gather(place: &Place, lane: &mut Lane) {
    place.others().for_each(|other| lane.send(place.rank, other));
    // In the order in which the others get round to this rank.
    (1..place.size).map(|distance| place.behind(distance)).for_each(|owner| lane.receive(owner, owner));
}

fn keep(place: &Place, lane: &mut Lane) {
    lane.keep(place.rank);
}

fn gather(place: &Place, lane: &mut Lane) {
    if place.rank == place.root {
        keep(place, lane);
        place.others().for_each(|owner| lane.receive(owner, owner));
    } else {
        lane.send(place.rank, place.root);
    }
}

fn scatter(place: &Place, lane: &mut Lane) {
    if place.rank == place.root {
        place.others().for_each(|owner| lane.send(owner, owner));
        keep(place, lane);
    } else {
        lane.receive(place.rank, place.root);
    }
}

fn cost(place: &Place, phases: usize) -> Cost {
    let load = phases * (place.size - 1);
    Cost { parts: 1, hops: phases.min(load), path: load, load, ..Cost::default() }
}

fn reducing_cost(place: &Place, phases: usize) -> Cost {
    Cost { reduced: place.size - 1, waits: 1, ..cost(place, phases) }
}
