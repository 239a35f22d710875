//! Asks the planner about a group that exists only on paper.

use std::time::Duration;

use super::model::Question;
use super::request::{check_root, kernel};
use super::{Choices, Measurement, Network, Planner, Preferences, Routes};
use crate::arithmetic::{DType, Kernel};
use crate::wire::Entry;
use crate::{Request, Team};

/// A group's machines and links.
pub struct Sketch {
    planner: Planner,
    team: Team,
}

/// One way to carry out a call.
pub struct Forecast {
    /// Its schedule.
    pub choices: Choices,
    /// The ranks that hang from others.
    pub leaves: usize,
    /// Whether faster ranks take larger shares.
    pub is_weighted: bool,
    /// The longest chain of messages.
    pub hops: usize,
    /// What the model predicts.
    pub time: Duration,
}

impl Sketch {
    /// `measurements` has what a probe would find of each rank's port, or nothing.
    pub fn new(preferences: Preferences, entries: &[Entry], measurements: &[Measurement]) -> Self {
        let mut planner = Planner::new(Network::new(preferences, entries), None);
        planner.learn(measurements);
        Self { planner, team: Team::whole(0, 0, entries.len()) }
    }

    /// The planner's choice for a collective whose largest buffer has `count` elements, and then the others
    /// that it weighs, the fastest first.
    pub fn forecasts(&self, request: &Request, dtype: DType, count: u64) -> Result<Vec<Forecast>, String> {
        let (Self { planner: Planner { network, .. }, team }, collective) = (self, request.collective);
        if collective.is_message() {
            return Err(format!("{collective} is no collective, and has nothing to plan"));
        }
        let (root, kernel) = (check_root(team, request)?, kernel(request, dtype, request.wire)?);
        let shares = if collective.has_shares() { team.members.len() as u64 } else { 1 };
        let question = Question {
            collective,
            root,
            is_list: false,
            share: Some(count.div_ceil(shares)),
            sizes: [dtype.size(), kernel.as_ref().map_or(dtype.size(), Kernel::partial_size)],
            wire: request.wire,
            algorithm: request.algorithm,
            channels: request.channels,
        };
        let settings = network.settings(&team.members, collective, root);
        let (mut all, best) = question.weigh(&settings, &network.preferences)?;
        all.swap(0, best);
        all[1..].sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        let forecasts = all.iter().map(|choice| Forecast {
            choices: Choices {
                algorithm: choice.recipe.algorithm,
                channels: choice.channels,
                arrangement: choice.arrangement,
            },
            leaves: team.members.len() - settings[choice.arrangement].arrangement.core.len(),
            is_weighted: !settings[choice.arrangement].arrangement.owners.is_empty(),
            hops: choice.cost.hops,
            time: Duration::try_from_secs_f64(choice.seconds).unwrap_or(Duration::MAX),
        });
        Ok(forecasts.collect())
    }

    /// Who would send to whom.
    pub fn routes(&self, request: &Request, choices: Choices) -> Option<Routes> {
        self.planner.routes(&self.team, request.collective, request.root.unwrap_or(0), choices)
    }
}
