use std::collections::BTreeSet;

use strum::VariantArray;
use webccl::{Algorithm, Collective};
use webccl_core::algorithms::{Degree, Recipe, recipes};
use webccl_core::plan::Arrangement;
use webccl_core::schedule::{Flaw, Place, Schedule, Source, Step, check};

fn schedules(recipe: &Recipe, place: &Place) -> Vec<Schedule> {
    (0..place.size).map(|rank| (recipe.schedule)(&Place { rank, ..*place })).collect()
}

/// Ranks dealt to `count` machines in uneven, interleaved shares.
fn machines(size: usize, count: usize) -> Vec<Vec<usize>> {
    let on = |machine| (0..size).filter(|rank| rank * (rank + 3) / 2 % count == machine).collect::<Vec<_>>();
    (0..count).map(on).filter(|ranks| !ranks.is_empty()).collect()
}

#[test]
fn every_algorithm_is_right_and_costs_what_it_says_for_1_to_64_ranks_and_every_root() {
    for &collective in Collective::VARIANTS.iter().filter(|collective| !collective.is_message()) {
        for (recipe, size) in
            recipes(collective).iter().flat_map(|recipe| (1..=64).map(move |size| (recipe, size)))
        {
            let variants = match recipe.algorithm {
                _ if collective.has_root() => (0..size).map(|root| (root, 1, 1)).collect(),
                Algorithm::Ring => vec![(0, 1, 1), (0, 2, 1), (0, 3, 1)],
                Algorithm::Hierarchical => vec![(0, 1, 1), (0, 1, 2), (0, 1, 5), (0, 1, 64)],
                _ => vec![(0, 1, 1)],
            };
            for (root, channels, machine_count) in variants {
                let place = Place { rank: 0, size, root, channels, machines: &machines(size, machine_count) };
                let (cost, context) =
                    ((recipe.cost)(&place), format!("{collective} by {}, {place:?}", recipe.algorithm));
                let measured = check(collective, &place, cost.parts, &schedules(recipe, &place))
                    .unwrap_or_else(|flaw| panic!("{flaw}: {context}"));
                let (said, seen) =
                    ([cost.hops, cost.load, cost.reduced], [measured.hops, measured.load, measured.reduced]);
                if recipe.algorithm == Algorithm::Hierarchical {
                    // On uneven machines its formula is a bound.
                    assert!(
                        said.iter().zip(seen).all(|(&said, seen)| said >= seen),
                        "{said:?} < {seen:?}: {context}"
                    );
                } else {
                    assert_eq!(said, seen, "{context}");
                }
            }
        }
    }
}

/// The flaw in an algorithm's schedules for 4 ranks, after `spoil` has changed rank 1's first lane.
fn flaw(collective: Collective, algorithm: Algorithm, spoil: impl Fn(&mut Vec<Step>)) -> Flaw {
    let recipe = recipes(collective).iter().find(|recipe| recipe.algorithm == algorithm).unwrap();
    let place = Place { rank: 0, size: 4, root: 0, channels: 1, machines: &[] };
    let mut schedules = schedules(recipe, &place);
    spoil(&mut schedules[1][0].0);
    check(collective, &place, (recipe.cost)(&place).parts, &schedules).unwrap_err()
}

fn sources(step: &mut Step, change: impl Fn(&mut Vec<Source>)) {
    let Step::Reduce { sources, .. } = step else { panic!("{step:?}") };
    let mut list = sources.to_vec();
    change(&mut list);
    *sources = list.into();
}

#[test]
fn broken_schedules_are_rejected() {
    use Algorithm::*;
    use Collective::*;
    macro_rules! rejects {
        ($collective:expr, $algorithm:expr, $spoil:expr, $flaw:pat) => {
            let flaw = flaw($collective, $algorithm, $spoil);
            assert!(matches!(flaw, $flaw), "{flaw:?}");
        };
    }
    rejects!(AllReduce, Ring, |steps| drop(steps.remove(0)), Flaw::Deadlock { .. });
    rejects!(AllReduce, DoubleTree, |steps| steps.swap(1, 2), Flaw::Deadlock { .. });
    rejects!(
        AllReduce,
        Ring,
        |steps| sources(&mut steps[1], |list| list.retain(|&source| source != Source::Own)),
        Flaw::WrongContributions { .. }
    );
    rejects!(
        AllReduce,
        Ring,
        |steps| sources(&mut steps[1], |list| list.push(Source::Own)),
        Flaw::WrongContributions { .. }
    );
    rejects!(
        AllReduce,
        RecursiveDoubling,
        |steps| sources(&mut steps[1], |list| list.reverse()),
        Flaw::OrderDiffers { .. }
    );
    rejects!(AllReduce, Ring, |steps| drop(steps.pop()), Flaw::Unwanted { .. });
    rejects!(AllReduce, Ring, |steps| steps.push(steps[0].clone()), Flaw::Unwanted { .. });
    rejects!(AllReduce, Ring, |steps| steps.push(Step::Keep { chunk: 0 }), Flaw::StrayWrite { .. });
    rejects!(AllReduce, DoubleTree, |steps| steps.push(Step::Keep { chunk: 1 }), Flaw::SharedChunk { .. });
    rejects!(
        AllReduce,
        Direct,
        |steps| steps.push(Step::Reduce { chunk: 0, sources: vec![Source::Own].into(), finish: false }),
        Flaw::AlreadyFinal { .. }
    );
    rejects!(AllGather, Ring, |steps| drop(steps.pop()), Flaw::Missing { .. });
    rejects!(Broadcast, Chain, |steps| steps.swap(0, 1), Flaw::NotHeld { .. });
    rejects!(AllToAll, Pairwise, |steps| steps.swap(0, 1), Flaw::Overwritten { .. });
}

#[test]
fn no_rank_is_an_inner_node_of_both_trees() {
    let recipe = recipes(Collective::AllReduce)
        .iter()
        .find(|recipe| recipe.algorithm == Algorithm::DoubleTree)
        .unwrap();
    for size in 2..=64 {
        for schedule in schedules(recipe, &Place { rank: 0, size, root: 0, channels: 1, machines: &[] }) {
            let inner =
                schedule.iter().filter(|lane| lane.0.iter().any(|step| matches!(step, Step::Reduce { .. })));
            assert!(inner.count() <= 1, "{size} ranks");
        }
    }
}

#[test]
fn channels_go_round_in_different_orders() {
    let recipe = recipes(Collective::AllGather)[0];
    let schedule = (recipe.schedule)(&Place { rank: 0, size: 5, root: 0, channels: 4, machines: &[] });
    let next: Vec<_> =
        schedule.iter().map(|lane| if let Step::Send { to, .. } = lane.0[0] { to } else { 0 }).collect();
    assert_eq!(next, [1, 4, 2, 3]);
}

#[test]
fn every_algorithm_stays_right_in_any_order_and_with_any_leaves_or_shares() {
    let mut random = fastrand::Rng::with_seed(0);
    for &collective in Collective::VARIANTS.iter().filter(|collective| !collective.is_message()) {
        for (recipe, size) in
            recipes(collective).iter().flat_map(|recipe| (0..60).map(move |round| (recipe, 1 + round % 12)))
        {
            let (root, machines): (_, Vec<_>) =
                (random.usize(..size), (0..size).map(|_| random.u32(..3)).collect());
            let is_leaf = |rank: &usize| recipe.takes_leaves && *rank != root && random.bool();
            let (leaves, core): (Vec<_>, Vec<_>) = (0..size).partition(is_leaf);
            let mut arrangement = Arrangement::new(collective, core, &leaves, |rank| machines[rank]);
            if recipe.weighted.is_some() && random.bool() {
                arrangement.owners = (0..7).map(|_| random.usize(..arrangement.core.len())).collect();
            }
            let channels = if recipe.has_channels { random.usize(1..3) } else { 1 };
            let schedules: Vec<_> =
                (0..size).map(|rank| arrangement.schedule(recipe, rank, root, channels)).collect();
            let (place, parts) = (
                Place { rank: 0, size, root, channels, machines: &[] },
                arrangement.cost(recipe, root, channels).parts,
            );
            check(collective, &place, parts, &schedules)
                .unwrap_or_else(|flaw| panic!("{flaw}: {} on {arrangement:?}", recipe.algorithm));
        }
    }
}

#[test]
fn no_rank_needs_more_links_than_its_recipe_says() {
    let size = 64;
    let place = Place {
        rank: 0,
        size,
        root: 0,
        channels: 1,
        machines: &[0, 1, 2, 3].map(|machine| (16 * machine..16 * (machine + 1)).collect()),
    };
    for &collective in Collective::VARIANTS.iter().filter(|collective| !collective.is_message()) {
        for recipe in recipes(collective) {
            let allowed = match recipe.links {
                Degree::Few => 2 * size.ilog2() as usize,
                Degree::ToAll => size - 1,
                Degree::Counted(count) => count(&place),
            };
            for schedule in schedules(recipe, &place) {
                let steps = schedule.iter().flat_map(|lane| &lane.0);
                let receivers: BTreeSet<_> = steps
                    .filter_map(|step| if let Step::Send { to, .. } = step { Some(to) } else { None })
                    .collect();
                assert!(receivers.len() <= allowed, "{collective} by {}", recipe.algorithm);
            }
        }
    }
}
