//! All-to-all in which ranks meet in pairs: in round r, the two whose ranks add up to r.
//!
//! Each rank sends and receives n - 1 chunks. A pair's swap is a lane of its own, so no pair waits for
//! another, and sending before receiving makes it safe in place.

use super::name::Algorithm;
use super::recipe::{Cost, Degree, Recipe};
use crate::schedule::{Lane, Place, Schedule};

pub const ALL_TO_ALL: Recipe =
    Recipe { links: Degree::ToAll, ..Recipe::new(Algorithm::Pairwise, schedule, cost) };

fn schedule(place: &Place) -> Schedule {
    let me = place.rank;
    let partners = (0..place.size).map(|round| (round + place.size - me) % place.size);
    let mut lanes = vec![Lane::default(); place.size];
    for (lane, partner) in lanes.iter_mut().zip(partners.filter(|&partner| partner != me)) {
        lane.send(place.parcel(me, partner), partner);
        lane.receive(place.parcel(partner, me), partner);
    }
    lanes[place.size - 1].keep(place.parcel(me, me));
    lanes
}

fn cost(place: &Place) -> Cost {
    let load = place.size - 1;
    Cost { parts: 1, hops: load.min(1), path: load, load, ..Cost::default() }
}
