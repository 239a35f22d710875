//! All-reduce within each machine, then between machines, and back.
//!
//! Four hops. A machine sends what one rank of a ring of machines would, however many ranks it has.
//! Each chunk has a delegate on every machine, and one of the delegates finishes it.

use super::name::Algorithm;
use super::recipe::{Cost, Crowding, Degree, Recipe};
use crate::Rank;
use crate::schedule::{Chunk, Lane, Place, Schedule};

pub const ALL_REDUCE: Recipe = Recipe {
    links: Degree::Counted(links),
    crowding: Crowding::Chunks(port_load),
    takes_leaves: true,
    ..Recipe::new(Algorithm::Hierarchical, schedule, cost)
};

fn schedule(place: &Place) -> Schedule {
    let (me, per_machine) = (place.rank, place.most_per_machine());
    let Some(home) = place.machines.iter().find(|machine| machine.contains(&me)) else { return vec![] };
    let delegate = |chunk: Chunk, machine: &Vec<Rank>| machine[chunk % machine.len()];
    let owner = |chunk: Chunk| delegate(chunk, &place.machines[chunk / per_machine]);
    let delegates = |chunk: Chunk| place.machines.iter().map(move |machine| delegate(chunk, machine));
    let source = |rank: Rank| place.source(rank);

    let chunks = 0..per_machine * place.machines.len();
    let (mine, neighbours): (Vec<_>, Vec<_>) = chunks.partition(|&chunk| delegate(chunk, home) == me);
    let (owned, foreign): (Vec<_>, Vec<_>) = mine.iter().partition(|&&chunk| owner(chunk) == me);

    let mut lane = Lane::default();
    neighbours.iter().for_each(|&chunk| lane.send(chunk, delegate(chunk, home)));
    mine.iter().for_each(|&chunk| lane.reduce(chunk, home.iter().copied().map(source), false));
    foreign.iter().for_each(|&chunk| lane.send(chunk, owner(chunk)));
    owned.iter().for_each(|&chunk| lane.reduce(chunk, delegates(chunk).map(source), true));
    for &chunk in &owned {
        delegates(chunk).filter(|&rank| rank != me).for_each(|rank| lane.send(chunk, rank));
    }
    foreign.iter().for_each(|&chunk| lane.receive(chunk, owner(chunk)));
    for &chunk in &mine {
        home.iter().filter(|&&rank| rank != me).for_each(|&rank| lane.send(chunk, rank));
    }
    neighbours.iter().for_each(|&chunk| lane.receive(chunk, delegate(chunk, home)));
    vec![lane]
}

/// To the other ranks of its machine, and to a delegate on each other machine.
fn links(place: &Place) -> usize {
    place.most_per_machine() - 1 + place.machines.len() - 1
}

/// A machine sends the other machines their chunks to finish, and then its own finished ones.
fn port_load(place: &Place) -> usize {
    2 * (place.machines.len() - 1) * place.most_per_machine()
}

fn cost(place: &Place) -> Cost {
    let (machines, per_machine) = (place.machines.len(), place.most_per_machine());
    let parts = machines * per_machine;
    let mut cost = Cost { parts, ..Cost::default() };
    for ranks in place.machines.iter().map(Vec::len) {
        let (mine, owned) = (parts.div_ceil(ranks), per_machine.div_ceil(ranks));
        let reduced = mine * (ranks - 1) + owned * (machines - 1);
        cost.reduced = cost.reduced.max(reduced);
        cost.load = cost.load.max(reduced + parts - per_machine / ranks);
        cost.partials = cost.partials.max(if ranks > 1 { mine - owned } else { 0 });
    }
    let waits = usize::from(per_machine > 1) + usize::from(machines > 1);
    Cost { hops: 2 * waits, path: cost.load, waits, ..cost }
}
