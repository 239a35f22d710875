//! Tries each algorithm in each placement, and picks the one that the model expects to be fastest.

use std::ops::RangeInclusive;

use super::model::{Estimate, MARGIN, Model, Workload};
use super::placement::Placement;
use crate::algorithms::{Algorithm, Recipe, recipes};
use crate::arithmetic::in_default_mode;
use crate::preferences::Preferences;
use crate::{Collective, Request};

/// More links for each rank cost more, in memory and to open, than their fewer hops save.
const MOST_LINKS: usize = 63;

/// A weighted variant depends on each rank's measured bandwidth, so it has to win by more than the others.
const WEIGHTED_MARGIN: f64 = 0.9;

/// One way to carry out a call.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// The index of its placement.
    pub placement: usize,
    pub recipe: Recipe,
    pub channels: u8,
    /// The chunks in the buffer, or in each share.
    pub parts: usize,
    /// Reductions that each wait for the one before.
    pub waits: usize,
    /// The longest chain of messages.
    pub hops: usize,
    pub estimate: Estimate,
}

/// The candidates in the order in which they were tried.
pub(super) struct Candidates {
    pub all: Vec<Candidate>,
    /// The index of the one to use.
    pub best: usize,
}

/// What the call, or else the group, has taken out of the planner's hands.
struct Forced {
    algorithm: Option<Algorithm>,
    channels: Option<u8>,
}

/// Estimates all candidates. Of two that are about as fast, the one that was tried first is the better.
pub(super) fn search(
    workload: &Workload,
    placements: &[Placement],
    request: &Request,
    preferences: &Preferences,
) -> Result<Candidates, String> {
    let forced = Forced::new(request, preferences)?;
    let (mut all, mut best) = (Vec::new(), None::<(f64, usize)>);
    // Ranks that rounded the times differently could pick different plans.
    in_default_mode(|| {
        for (index, placement) in placements.iter().enumerate() {
            let fixed = preferences.reproducible.then(|| placement.with_fixed_figures());
            let margin = if placement.arrangement.is_weighted() { WEIGHTED_MARGIN } else { MARGIN };
            for (recipe, channels) in forced.schedules(workload, placement) {
                let model = Model::new(workload, placement, &recipe, channels);
                let estimate = model.best();
                // A reproducible group picks its schedule by fixed figures. Segments never change a result.
                let seconds = match &fixed {
                    Some(fixed) => Model::new(workload, fixed, &recipe, channels).best().seconds,
                    None => estimate.seconds,
                };
                if best.is_none_or(|(least, _)| seconds < margin * least) {
                    best = Some((seconds, all.len()));
                }
                let (parts, waits, hops) = (model.cost.parts, model.cost.waits, model.hops());
                all.push(Candidate { placement: index, recipe, channels, parts, waits, hops, estimate });
            }
        }
    });
    let (_, best) = best.ok_or("no algorithm applies")?;
    Ok(Candidates { all, best })
}

impl Forced {
    /// The group's algorithm holds only for the collectives that have it, but a call's own must exist.
    fn new(request: &Request, preferences: &Preferences) -> Result<Self, String> {
        let collective = request.collective;
        let exists = |algorithm: &Algorithm| algorithms(collective).any(|known| known == *algorithm);
        if let Some(algorithm) = request.algorithm.filter(|algorithm| !exists(algorithm)) {
            let names: Vec<_> = algorithms(collective).map(|known| known.to_string()).collect();
            return Err(format!("{collective} has no algorithm {algorithm}; it has {}", names.join(", ")));
        }
        let channels = request.channels.or(preferences.channels);
        if channels.is_some_and(|channels| !(1..=16).contains(&channels)) {
            return Err("the number of channels must be from 1 to 16".into());
        }
        Ok(Self { algorithm: request.algorithm.or(preferences.algorithm.filter(exists)), channels })
    }

    /// The recipes to try in a placement, each with a number of channels, the most channels first.
    fn schedules(&self, workload: &Workload, placement: &Placement) -> impl Iterator<Item = (Recipe, u8)> {
        let (all, arrangement) = (recipes(workload.collective), &placement.arrangement);
        let place = arrangement.place(workload.root, workload.root, 1);
        let is_allowed = move |recipe: &&Recipe| match self.algorithm {
            Some(forced) => forced == recipe.algorithm,
            None => all.len() == 1 || !recipe.links.exceed(MOST_LINKS, &place),
        };
        let allowed = all.iter().filter(is_allowed).filter(|recipe| arrangement.suits(recipe));
        allowed.flat_map(move |&recipe| {
            self.channels(&recipe, place.size).rev().map(move |count| (recipe, count))
        })
    }

    /// A second channel uses other links than the first, which takes a third rank.
    fn channels(&self, recipe: &Recipe, ranks: usize) -> RangeInclusive<u8> {
        match self.channels {
            Some(forced) if recipe.has_channels => forced..=forced,
            None if recipe.has_channels && ranks > 2 => 1..=2,
            _ => 1..=1,
        }
    }
}

fn algorithms(collective: Collective) -> impl Iterator<Item = Algorithm> {
    recipes(collective).iter().map(|recipe| recipe.algorithm)
}
