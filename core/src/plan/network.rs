//! What the planner knows of the ranks' machines and links, and the placements that are worth trying.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::arrangement::Arrangement;
use super::placement::{Placement, Ports};
use crate::algorithms::{Weighted, recipes};
use crate::arithmetic::in_default_mode;
use crate::preferences::{Figures, Preferences};
use crate::wire::Entry;
use crate::{Collective, Rank};

/// Bandwidths that differ by less than this factor count as the same, since a short probe cannot tell them apart.
const SAME_SPEED: u64 = 2;

/// The sizes of team for which weighted variants are tried. They need a link between each pair of ranks.
const WEIGHTED_SIZES: RangeInclusive<usize> = 3..=32;

/// The largest segment in shared memory. A larger one falls out of the CPU's nearest caches
/// between being sent and being reduced into.
const SHARED_SEGMENT: u32 = 128 << 10;

/// The bytes that a shared-memory link holds each way, where a machine has so many ranks.
pub fn shared_ring_bytes(ranks: usize) -> usize {
    1 << ((2 << 20) / ranks.saturating_sub(1).max(1)).clamp(16 << 10, 1 << 20).ilog2()
}

/// What a probe has found of one port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measurement {
    /// One way.
    pub latency: Duration,
    /// Bytes a second, each way at once.
    pub bandwidth: u64,
}

/// Where a rank is, and how fast.
struct Endpoint {
    machine: u32,
    is_tab: bool,
    /// Toward other machines, or for a tab, toward anyone.
    figures: Figures,
}

pub(crate) struct Network {
    pub preferences: Preferences,
    /// By rank.
    endpoints: Vec<Endpoint>,
}

/// For each rank, the rank that measures its port: a tab itself, or else its machine's first native rank.
/// `None` if all ranks are on one machine, where there is nothing to measure.
pub fn port_leaders(entries: &[Entry]) -> Option<Vec<Rank>> {
    let mut firsts = BTreeMap::new();
    let leader = |(rank, entry): (Rank, &Entry)| {
        if entry.is_tab() { rank } else { *firsts.entry(entry.machine).or_insert(rank) }
    };
    let is_spread = entries.iter().any(|entry| entry.machine != entries[0].machine);
    is_spread.then(|| entries.iter().enumerate().map(leader).collect())
}

impl Network {
    pub fn new(preferences: Preferences, entries: &[Entry]) -> Self {
        let endpoint = |entry: &Entry| Endpoint {
            machine: entry.machine,
            is_tab: entry.is_tab(),
            figures: match entry.is_tab() {
                _ if !preferences.measures => preferences.figures,
                true => Figures::BROWSER,
                false => Figures { overhead: Duration::from_micros(15), ..Figures::LOOPBACK },
            },
        };
        Self { preferences, endpoints: entries.iter().map(endpoint).collect() }
    }

    /// Takes a measurement for each rank. Ranks within a factor of [`SAME_SPEED`] of the fastest form a class,
    /// and all get its median bandwidth. The rest are classed in the same way.
    pub fn learn(&mut self, measurements: &[Measurement]) {
        let mut ranks: Vec<_> = (0..self.endpoints.len().min(measurements.len())).collect();
        ranks.sort_by_key(|&rank| measurements[rank].bandwidth);
        while let Some(&fastest) = ranks.last() {
            let least = measurements[fastest].bandwidth / SAME_SPEED;
            let class = ranks.split_off(ranks.partition_point(|&rank| measurements[rank].bandwidth < least));
            for &rank in &class {
                let figures = &mut self.endpoints[rank].figures;
                figures.latency = figures.latency.max(measurements[rank].latency);
                figures.bandwidth =
                    figures.bandwidth.min(measurements[class[class.len() / 2]].bandwidth).max(1);
            }
        }
    }

    /// The placements to try for a call. In the first, all of a team's ranks are in the core. The others make
    /// leaves of the slow ranks or of the tabs, or give faster ranks more to do.
    pub(super) fn placements(&self, members: &[Rank], collective: Collective, root: Rank) -> Vec<Placement> {
        let team: Vec<_> = members.iter().map(|&member| &self.endpoints[member]).collect();
        let mut placements = vec![self.placement(&team, collective, |_| false)];
        if self.preferences.reproducible {
            return placements;
        }
        let mut speeds: Vec<_> = team.iter().map(|endpoint| endpoint.figures.bandwidth).collect();
        speeds.sort_unstable();
        speeds.dedup();

        if recipes(collective).iter().any(|recipe| recipe.takes_leaves) {
            let may_be_leaf = |rank: Rank| !collective.has_root() || rank != root;
            for &least in &speeds[1..] {
                let is_slow = |rank: Rank| may_be_leaf(rank) && team[rank].figures.bandwidth < least;
                placements.push(self.placement(&team, collective, is_slow));
            }
            if team.iter().any(|endpoint| endpoint.is_tab) && team.iter().any(|endpoint| !endpoint.is_tab) {
                placements
                    .push(self.placement(&team, collective, |rank| may_be_leaf(rank) && team[rank].is_tab));
            }
            // The tabs may be just the slow ranks.
            placements.dedup_by(|one, other| one.arrangement.core == other.arrangement.core);
        }
        if let Some(variant) = recipes(collective).iter().find_map(|recipe| recipe.weighted)
            && speeds.len() > 1
            && WEIGHTED_SIZES.contains(&team.len())
        {
            placements.push(weighted(placements[0].clone(), variant, &team));
        }
        placements
    }

    /// The placement of a message. It is the same for any two ranks, since both must split a message into
    /// the same segments before the receiver knows its sender.
    pub(super) fn pair_placement(&self) -> Placement {
        let whole = self.placement(&self.endpoints.iter().collect::<Vec<_>>(), Collective::Send, |_| false);
        Placement { arrangement: Arrangement::new(Collective::Send, vec![0, 1], &[], |_| 0), ..whole }
    }

    fn placement(
        &self,
        team: &[&Endpoint],
        collective: Collective,
        is_leaf: impl Fn(Rank) -> bool,
    ) -> Placement {
        let Preferences { reproducible, measures, shares_memory, figures, .. } = self.preferences;
        let machine = |rank: Rank| if reproducible { 0 } else { team[rank].machine };
        let (leaves, core): (Vec<_>, Vec<_>) = (0..team.len()).partition(|&rank| is_leaf(rank));
        let arrangement = Arrangement::new(collective, core, &leaves, machine);

        let worst = |ranks: &[Rank]| ranks.iter().map(|&rank| team[rank].figures).reduce(Figures::worst);
        let core_machines: Vec<_> = arrangement.core.iter().map(|&rank| team[rank].machine).collect();
        let is_local = measures
            && arrangement
                .core
                .iter()
                .all(|&rank| team[rank].machine == core_machines[0] && !team[rank].is_tab);
        let core_ports = worst(&arrangement.core).unwrap_or(figures);
        let core = match (is_local, shares_memory) {
            (true, true) => Figures::SHARED,
            (true, false) => Figures::LOOPBACK,
            (false, _) => core_ports,
        };

        // A leaf uses a port if its machine has no rank of the core. Where there are leaves, the core is
        // sorted by machine.
        let is_remote = |endpoint: &&Endpoint| core_machines.binary_search(&endpoint.machine).is_err();
        let remote_leaves = leaves.iter().map(|&leaf| team[leaf]).filter(is_remote);
        let parents_per_port = remote_leaves.clone().count().clamp(1, arrangement.most_per_machine());
        Placement {
            parents: Ports { figures: core_ports, crowding: parents_per_port as f64 },
            leaves: Ports {
                figures: worst(&leaves).unwrap_or(core),
                crowding: most_per_machine(remote_leaves) as f64,
            },
            max_segment: self.max_segment(team),
            shares_ports: measures && !is_local,
            arrangement,
            core,
        }
    }

    /// A shared-memory ring must hold a few segments, so that one is reduced where it lies while the next is written.
    fn max_segment(&self, team: &[&Endpoint]) -> u32 {
        let Preferences { shares_memory, max_segment, .. } = self.preferences;
        let has_rings =
            shares_memory && most_per_machine(team.iter().copied().filter(|endpoint| !endpoint.is_tab)) > 1;
        let fitting =
            (shared_ring_bytes(most_per_machine(self.endpoints.iter())) as u32 / 4).min(SHARED_SEGMENT);
        if has_rings { max_segment.min(fitting) } else { max_segment }
    }
}

/// The placement with each chunk given an owner by bandwidth.
fn weighted(mut placement: Placement, variant: Weighted, team: &[&Endpoint]) -> Placement {
    let core = &placement.arrangement.core;
    let bandwidths: Vec<_> = core.iter().map(|&rank| team[rank].figures.bandwidth).collect();
    let assignment = in_default_mode(|| (variant.assign)(&bandwidths));
    placement.core.bandwidth = assignment.bandwidth;
    placement.arrangement.owners = assignment.owners;
    placement
}

/// The most of these ranks that are on one machine, and at least 1.
fn most_per_machine<'a>(endpoints: impl Iterator<Item = &'a Endpoint>) -> usize {
    let mut counts = BTreeMap::new();
    endpoints.for_each(|endpoint| *counts.entry(endpoint.machine).or_insert(0) += 1);
    counts.into_values().max().unwrap_or(1)
}
