//! Who sent to whom in a call, for drawing it.

use serde::Serialize;

use super::Planner;
use crate::algorithms::{Algorithm, recipes};
use crate::schedule::Step;
use crate::{Collective, Rank, Team};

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
pub struct Routes {
    /// The ranks that ran the algorithm, in its order. The others were leaves.
    pub core: Vec<Rank>,
    /// The parts of the schedule that run side by side.
    pub lanes: Vec<Lane>,
}

#[derive(Clone, Serialize)]
pub struct Lane {
    /// The rank that finishes the reduction, or else the call's root.
    pub root: Rank,
    pub sends: Vec<[Rank; 2]>,
}

impl Planner {
    pub fn routes(
        &self,
        team: &Team,
        collective: Collective,
        root: Rank,
        choices: Choices,
    ) -> Option<Routes> {
        let recipe = recipes(collective).iter().find(|recipe| recipe.algorithm == choices.algorithm)?;
        if collective.is_message() || root >= team.members.len() {
            return None;
        }
        let settings = self.network.settings(&team.members, collective, root);
        let (arrangement, mut lanes) = (&settings.get(choices.arrangement)?.arrangement, Vec::new());
        for rank in 0..team.members.len() {
            let schedule = arrangement.schedule(recipe, rank, root, choices.channels.into());
            lanes.resize(lanes.len().max(schedule.len()), Lane { root, sends: Vec::new() });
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
        Some(Routes { core: arrangement.core.clone(), lanes })
    }
}
