//! All-reduce in which partners split what is left between them, then merge the results back.
//!
//! 2 log n hops, and as few bytes as a ring when n is a power of two. Otherwise some ranks carry one
//! more buffer each way.

use super::name::Algorithm;
use super::recipe::{Cost, Recipe};
use super::recursive_doubling::{among_power_of_two, floor_power};
use crate::Rank;
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Place, Schedule};

pub const ALL_REDUCE: Recipe =
    Recipe { takes_leaves: true, ..Recipe::new(Algorithm::HalvingDoubling, schedule, cost) };

fn schedule(place: &Place) -> Schedule {
    // The chunks that a rank is in charge of while its partner is `distance` away.
    let half =
        |rank: Rank, distance: usize| (0..distance).map(move |chunk| rank / distance * distance + chunk);
    let rank = place.rank;
    among_power_of_two(place, floor_power(place.size), |lane, power| {
        let distances = (0..power.ilog2()).map(|level| 1 << level);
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
    let (power, levels) = (floor_power(place.size), place.size.ilog2() as usize);
    let extras = usize::from(power < place.size);
    let load = 2 * (power - 1) + extras * power;
    Cost {
        parts: power,
        hops: 2 * (levels + extras),
        path: load + extras * power,
        load,
        reduced: power - 1 + extras * power,
        waits: levels + extras,
        partials: if extras == 1 { power - 1 } else { (power - 1) / 2 },
    }
}
