//! A direct all-reduce in which faster ranks own more of the chunks.
//!
//! Two hops. A rank sends each chunk that it does not own once, and each that it owns n - 1 times.

use super::Cost;
use crate::Rank;
use crate::schedule::{Lane, Place, Schedule};

pub fn schedule(place: &Place, owners: &[Rank]) -> Schedule {
    let lane = |(chunk, &owner)| {
        let mut lane = Lane::default();
        if owner == place.rank {
            lane.reduce(chunk, (0..place.size).map(|rank| place.source(rank)), true);
            place.others().for_each(|other| lane.send(chunk, other));
        } else {
            lane.send(chunk, owner);
            lane.receive(chunk, owner);
        }
        lane
    };
    owners.iter().enumerate().map(lane).collect()
}

pub fn cost(place: &Place, owners: &[Rank]) -> Cost {
    let owned = |rank| owners.iter().filter(|&&owner| owner == rank).count();
    let (parts, most) = (owners.len(), (0..place.size).map(owned).max().unwrap_or(0));
    let reduced = most * (place.size - 1);
    let load = parts - most + reduced;
    Cost { parts, hops: 2, path: 2 * load, load, reduced, waits: 1, partials: 0 }
}
