//! Plans calls for a group that is described but not running, as `webccl plan` does.

use std::time::Duration;

use super::model::Workload;
use super::network::{Measurement, Network};
use super::request::{check_root, kernel};
use super::search::{Candidates, search};
use super::traffic::{Choices, Traffic};
use crate::arithmetic::{DType, Kernel};
use crate::preferences::Preferences;
use crate::wire::Entry;
use crate::{Error, Request, Team};

/// A group's machines and links.
pub struct DryRun {
    network: Network,
    team: Team,
}

/// One way to carry out a call.
#[non_exhaustive]
pub struct Forecast {
    /// Its schedule.
    pub choices: Choices,
    /// The number of ranks that are leaves.
    pub leaves: usize,
    /// Whether faster ranks take larger shares.
    pub is_weighted: bool,
    /// The longest chain of messages.
    pub hops: usize,
    /// What the model predicts.
    pub time: Duration,
}

impl DryRun {
    /// `measurements` has what a probe would find of each rank's port, or nothing.
    pub fn new(preferences: Preferences, entries: &[Entry], measurements: &[Measurement]) -> Self {
        let mut network = Network::new(preferences, entries);
        network.learn(measurements);
        Self { network, team: Team::whole(0, 0, entries.len()) }
    }

    /// The planner's choice for a collective whose largest buffer has `count` elements, and then the others
    /// that it tried, the fastest first.
    /// A request that makes no sense is [`Error::Refused`].
    pub fn forecasts(&self, request: &Request, dtype: DType, count: u64) -> Result<Vec<Forecast>, Error> {
        self.forecasts_or_refusal(request, dtype, count).map_err(Error::Refused)
    }

    fn forecasts_or_refusal(
        &self,
        request: &Request,
        dtype: DType,
        count: u64,
    ) -> Result<Vec<Forecast>, String> {
        let (Self { network, team }, collective) = (self, request.collective);
        if collective.is_message() {
            return Err(format!("{collective} is no collective, and has nothing to plan"));
        }
        let (root, kernel) = (check_root(team, request)?, kernel(request, dtype, request.wire)?);
        let shares = if collective.has_shares() { team.members.len() as u64 } else { 1 };
        let workload = Workload {
            collective,
            root,
            is_list: false,
            share: Some(count.div_ceil(shares)),
            element_size: dtype.size(),
            partial_size: kernel.as_ref().map_or(dtype.size(), Kernel::partial_size),
            wire: request.wire,
        };
        let placements = network.placements(&team.members, collective, root);
        let Candidates { mut all, best } = search(&workload, &placements, request, &network.preferences)?;
        all.swap(0, best);
        all[1..].sort_by(|one, other| one.estimate.seconds.total_cmp(&other.estimate.seconds));
        let forecasts = all.iter().map(|candidate| Forecast {
            choices: Choices {
                algorithm: candidate.recipe.algorithm,
                channels: candidate.channels,
                arrangement: candidate.placement,
            },
            leaves: team.members.len() - placements[candidate.placement].arrangement.core.len(),
            is_weighted: placements[candidate.placement].arrangement.is_weighted(),
            hops: candidate.hops,
            time: Duration::try_from_secs_f64(candidate.estimate.seconds).unwrap_or(Duration::MAX),
        });
        Ok(forecasts.collect())
    }

    /// Who would send to whom.
    pub fn traffic(&self, request: &Request, choices: Choices) -> Option<Traffic> {
        Traffic::new(
            &self.network,
            &self.team.members,
            request.collective,
            request.root.unwrap_or(0),
            choices,
        )
    }
}
