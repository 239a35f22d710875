//! An arrangement, with the speeds at which it would run.

use super::arrangement::Arrangement;
use crate::algorithms::{Cost, Recipe};
use crate::preferences::{Figures, MAX_SEGMENT};
use crate::schedule::Place;

/// All that the cost model knows of the network.
#[derive(Clone)]
pub(super) struct Placement {
    pub arrangement: Arrangement,
    /// The slowest link within the core.
    pub core: Figures,
    /// Whether the core's bandwidth is that of a machine's port, which the machine's ranks share.
    pub shares_ports: bool,
    /// The two ends of the slowest link between a leaf and its parent.
    pub parents: Ports,
    pub leaves: Ports,
    /// The largest segment that suits the links, in bytes.
    pub max_segment: u32,
}

/// The ports at one end of the links between leaves and their parents.
#[derive(Clone, Copy)]
pub(super) struct Ports {
    pub figures: Figures,
    /// The most ranks that use one of them for such links.
    pub crowding: f64,
}

impl Placement {
    /// The same with figures that no machine or measurement changes, for a reproducible group.
    pub fn with_fixed_figures(&self) -> Self {
        Self { core: Figures::LOOPBACK, max_segment: MAX_SEGMENT, shares_ports: false, ..self.clone() }
    }

    /// The load on the core's busiest port, as a multiple of one rank's load.
    pub fn crowding(&self, recipe: &Recipe, place: &Place, cost: &Cost) -> f64 {
        if self.shares_ports && place.machines.len() > 1 { recipe.crowding.factor(place, cost) } else { 1.0 }
    }
}
