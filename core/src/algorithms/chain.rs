//! Broadcast along, and reduce back along, a line of all ranks.
//!
//! n - 1 hops, but each rank sends the buffer once, and segments keep all links busy: for large ones.

use super::name::Algorithm;
use super::recipe::{Cost, Crowding, Recipe};
use crate::Rank;
use crate::schedule::Source::{Own, Peer};
use crate::schedule::{Lane, Place, Schedule};

pub const BROADCAST: Recipe = Recipe {
    crowding: Crowding::OneRank,
    takes_leaves: true,
    ..Recipe::new(Algorithm::Chain, broadcast, cost)
};

pub const REDUCE: Recipe = Recipe {
    crowding: Crowding::OneRank,
    takes_leaves: true,
    ..Recipe::new(Algorithm::Chain, reduce, reducing_cost)
};

/// The neighbours toward and away from the root.
fn neighbours(place: &Place) -> (Option<Rank>, Option<Rank>) {
    let position = place.position();
    ((position > 0).then(|| place.behind(1)), (position + 1 < place.size).then(|| place.ahead(1)))
}

fn broadcast(place: &Place) -> Schedule {
    let (nearer, further) = neighbours(place);
    let mut lane = Lane::default();
    if let Some(nearer) = nearer {
        lane.receive(0, nearer);
    }
    if let Some(further) = further {
        lane.send(0, further);
    }
    if nearer.is_none() {
        lane.keep(0);
    }
    vec![lane]
}

fn reduce(place: &Place) -> Schedule {
    let (nearer, further) = neighbours(place);
    let mut lane = Lane::default();
    lane.reduce(0, further.map(Peer).into_iter().chain([Own]), nearer.is_none());
    if let Some(nearer) = nearer {
        lane.send(0, nearer);
    }
    vec![lane]
}

fn cost(place: &Place) -> Cost {
    let hops = place.size - 1;
    Cost { parts: 1, hops, path: hops, load: hops.min(1), ..Cost::default() }
}

fn reducing_cost(place: &Place) -> Cost {
    let cost = cost(place);
    Cost { reduced: cost.load, waits: cost.hops, partials: usize::from(place.size > 2), ..cost }
}
