//! All-reduce in which partners split what is left between them, then merge the results back.
//!
//! 2 log n hops, and as few bytes as a ring when n is a power of two. Otherwise some ranks carry one
//! more buffer each way.

use super::recursive_doubling::{among_power_of_two, core};
use super::{Algorithm, Cost, Recipe};
use crate::Rank;
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Place, Schedule};

pub const ALL_REDUCE: Recipe = Recipe { algorithm: Algorithm::HalvingDoubling, schedule, cost };

fn schedule(place: &Place) -> Schedule {
    // The chunks that a rank is in charge of while its partner is `distance` away.
    let half =
        |rank: Rank, distance: usize| (0..distance).map(move |chunk| rank / distance * distance + chunk);
    let rank = place.rank;
    among_power_of_two(place, core(place.size), |lane, core| {
        let distances = (0..core.ilog2()).map(|level| 1 << level);
        for distance in distances.clone().rev() {
            let partner = rank ^ distance;
            half(partner, distance).for_each(|chunk| lane.send(chunk, partner));
            half(rank, distance).for_each(|chunk| lane.reduce(chunk, [Own, Peer(partner)], distance == 1));
        }
        for distance in distances {
            let partner = rank ^ distance;
            half(rank, distance).for_each(|chunk| lane.send(chunk, partner));
            half(partner, distance).for_each(|chunk| lane.receive(chunk, partner));
        }
    })
}

fn cost(place: &Place) -> Cost {
    let (core, levels) = (core(place.size), place.size.ilog2() as usize);
    let guests = usize::from(core < place.size);
    let load = 2 * (core - 1) + guests * core;
    Cost {
        parts: core,
        hops: 2 * (levels + guests),
        path: load + guests * core,
        load,
        reduced: core - 1 + guests * core,
        waits: levels + guests,
        partials: if guests == 1 { core - 1 } else { (core - 1) / 2 },
    }
}
