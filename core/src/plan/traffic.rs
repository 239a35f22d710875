//! Who sent to whom in a call, for drawing it.

use serde::Serialize;

use super::network::Network;
use crate::algorithms::{Algorithm, recipes};
use crate::schedule::Step;
use crate::{Collective, Rank};

/// What the planner chose for a call, as its [`Stats`](crate::Stats) say.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Choices {
    pub algorithm: Algorithm,
    pub channels: u8,
    pub arrangement: usize,
}

/// All ranks' sends in one call.
#[derive(Serialize)]
pub struct Traffic {
    /// The ranks that ran the algorithm, in its order. The others were leaves.
    pub core: Vec<Rank>,
    /// The parts of the schedule that run side by side.
    pub lanes: Vec<LaneRoutes>,
}

/// All ranks' sends in one lane.
#[derive(Clone, Serialize)]
pub struct LaneRoutes {
    /// The rank that finishes the reduction, or else the call's root.
    pub root: Rank,
    /// Each sender, with its receiver.
    pub sends: Vec<[Rank; 2]>,
}

impl Traffic {
    pub(super) fn new(
        network: &Network,
        members: &[Rank],
        collective: Collective,
        root: Rank,
        choices: Choices,
    ) -> Option<Self> {
        let recipe = recipes(collective).iter().find(|recipe| recipe.algorithm == choices.algorithm)?;
        if collective.is_message() || root >= members.len() {
            return None;
        }
        let placements = network.placements(members, collective, root);
        let (arrangement, mut lanes) = (&placements.get(choices.arrangement)?.arrangement, Vec::new());
        for rank in 0..members.len() {
            let schedule = arrangement.schedule(recipe, rank, root, choices.channels.into());
            lanes.resize(lanes.len().max(schedule.len()), LaneRoutes { root, sends: Vec::new() });
            for (lane, steps) in lanes.iter_mut().zip(schedule) {
                for step in steps.0 {
                    match step {
                        Step::Send { to, .. } => lane.sends.push([rank, to]),
                        Step::Reduce { finish: true, .. } => lane.root = rank,
                        _ => {}
                    }
                }
            }
        }
        Some(Self { core: arrangement.core.clone(), lanes })
    }
}
