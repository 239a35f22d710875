//! A direct all-reduce in which faster ranks own more of the chunks.
//!
//! Two hops. A rank sends each chunk that it does not own once, and each that it owns n - 1 times.

use super::recipe::{Assignment, Cost, Weighted};
use crate::Rank;
use crate::schedule::{Lane, Place, Schedule};

pub const ALL_REDUCE: Weighted = Weighted { assign, schedule, cost };

/// Gives each of 2n chunks to the rank that would then be done first.
fn assign(bandwidths: &[u64]) -> Assignment {
    let size = bandwidths.len();
    let (chunks, load_of_owning) = (2 * size, size - 2);
    let seconds = |load: usize, rank: Rank| load as f64 / bandwidths[rank] as f64;
    let mut loads = vec![chunks; size];
    let mut owners = Vec::new();
    for _ in 0..chunks {
        let if_owner = |&rank: &Rank| seconds(loads[rank] + load_of_owning, rank);
        let owner = (0..size).min_by(|one, other| if_owner(one).total_cmp(&if_owner(other))).unwrap_or(0);
        loads[owner] += load_of_owning;
        owners.push(owner);
    }
    let longest = (0..size).map(|rank| seconds(loads[rank], rank)).fold(0.0, f64::max);
    let heaviest = loads.into_iter().max().unwrap_or(0);
    Assignment { owners, bandwidth: (heaviest as f64 / longest) as u64 }
}

fn schedule(place: &Place, owners: &[Rank]) -> Schedule {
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

fn cost(place: &Place, owners: &[Rank]) -> Cost {
    let owned = |rank| owners.iter().filter(|&&owner| owner == rank).count();
    let (parts, most) = (owners.len(), (0..place.size).map(owned).max().unwrap_or(0));
    let reduced = most * (place.size - 1);
    let load = parts - most + reduced;
    Cost { parts, hops: 2, path: 2 * load, load, reduced, waits: 1, partials: 0 }
}
