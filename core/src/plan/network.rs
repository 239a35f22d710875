//! What the planner knows of the ranks' machines and links, and the arrangements that are worth costing.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Figures, MAX_SEGMENT, Preferences};
use crate::algorithms::{Algorithm, Cost};
use crate::arithmetic::in_default_mode;
use crate::schedule::Arrangement;
use crate::wire::Entry;
use crate::{Collective, Rank};

/// Bandwidths that differ by less than this factor count as the same, as a short probe is no better.
const CLASS: u64 = 2;

/// Shares by bandwidth need a link between each pair of ranks.
const MOST_WEIGHTED: usize = 32;

/// Longer ones fall out of the core's own cache between being sent and being reduced into.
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

struct Site {
    machine: u32,
    is_tab: bool,
    /// Toward other machines, or for a tab, toward anyone.
    figures: Figures,
}

pub(crate) struct Network {
    pub preferences: Preferences,
    /// By rank.
    sites: Vec<Site>,
}

/// An arrangement, with the figures that it would run at.
#[derive(Clone)]
pub(super) struct Setting {
    pub arrangement: Arrangement,
    pub core: Figures,
    pub hosts: Figures,
    pub leaves: Figures,
    /// The most leaves that reach their hosts through one machine's port, and the most such hosts on one machine.
    pub leaves_per_port: f64,
    pub hosts_per_port: f64,
    pub max_segment: u32,
    /// Whether the core's bandwidth is a machine's, which its ranks share.
    shares_ports: bool,
}

/// For each rank, the one that measures its port: itself if it is a tab, or its machine's first native rank.
/// There is nothing to measure within one machine.
pub fn spokesmen(entries: &[Entry]) -> Option<Vec<Rank>> {
    let mut firsts = BTreeMap::new();
    let spokesman = |(rank, entry): (Rank, &Entry)| {
        if entry.is_tab() { rank } else { *firsts.entry(entry.machine).or_insert(rank) }
    };
    let is_spread = entries.iter().any(|entry| entry.machine != entries[0].machine);
    is_spread.then(|| entries.iter().enumerate().map(spokesman).collect())
}

impl Network {
    pub fn new(preferences: Preferences, entries: &[Entry]) -> Self {
        let site = |entry: &Entry| Site {
            machine: entry.machine,
            is_tab: entry.is_tab(),
            figures: match entry.is_tab() {
                _ if !preferences.measures => preferences.figures,
                true => Figures::BROWSER,
                false => Figures { overhead: Duration::from_micros(15), ..Figures::LOOPBACK },
            },
        };
        Self { preferences, sites: entries.iter().map(site).collect() }
    }

    /// Takes a measurement for each rank. Those of one class all get its median bandwidth.
    pub fn learn(&mut self, measurements: &[Measurement]) {
        let mut ranks: Vec<_> = (0..self.sites.len().min(measurements.len())).collect();
        ranks.sort_by_key(|&rank| measurements[rank].bandwidth);
        while let Some(&fastest) = ranks.last() {
            let least = measurements[fastest].bandwidth / CLASS;
            let class = ranks.split_off(ranks.partition_point(|&rank| measurements[rank].bandwidth < least));
            for &rank in &class {
                let figures = &mut self.sites[rank].figures;
                figures.latency = figures.latency.max(measurements[rank].latency);
                figures.bandwidth =
                    figures.bandwidth.min(measurements[class[class.len() / 2]].bandwidth).max(1);
            }
        }
    }

    /// The first has all of a team's ranks alike. The others make leaves of the slow ones or of the tabs,
    /// or give out shares by bandwidth.
    pub(super) fn settings(&self, members: &[Rank], collective: Collective, root: Rank) -> Vec<Setting> {
        let team: Vec<_> = members.iter().map(|&member| &self.sites[member]).collect();
        let mut settings = vec![self.setting(&team, collective, |_| false)];
        if self.preferences.reproducible || !Arrangement::takes_leaves(collective) {
            return settings;
        }
        let mut speeds: Vec<_> = team.iter().map(|site| site.figures.bandwidth).collect();
        speeds.sort_unstable();
        speeds.dedup();
        let may_hang = |rank: Rank| !collective.has_root() || rank != root;
        for &least in &speeds[1..] {
            settings.push(
                self.setting(&team, collective, |rank| {
                    may_hang(rank) && team[rank].figures.bandwidth < least
                }),
            );
        }
        if team.iter().any(|site| site.is_tab) && team.iter().any(|site| !site.is_tab) {
            settings.push(self.setting(&team, collective, |rank| may_hang(rank) && team[rank].is_tab));
        }
        // The tabs may be just the slow ones.
        settings.dedup_by(|one, other| one.arrangement.core == other.arrangement.core);
        if collective == Collective::AllReduce
            && speeds.len() > 1
            && (3..=MOST_WEIGHTED).contains(&team.len())
        {
            settings.push(in_default_mode(|| settings[0].clone().weighted(&team)));
        }
        settings
    }

    /// For any two ranks, since both must cut a message alike before the receiver knows its sender.
    pub(super) fn pair_setting(&self) -> Setting {
        let whole = self.setting(&self.sites.iter().collect::<Vec<_>>(), Collective::Send, |_| false);
        Setting { arrangement: Arrangement::new(Collective::Send, vec![0, 1], &[], |_| 0), ..whole }
    }

    fn setting(&self, team: &[&Site], collective: Collective, is_leaf: impl Fn(Rank) -> bool) -> Setting {
        let Preferences { reproducible, measures, shares_memory, max_segment, figures, .. } =
            self.preferences;
        let machine = |rank: Rank| if reproducible { 0 } else { team[rank].machine };
        let (leaves, core): (Vec<_>, Vec<_>) = (0..team.len()).partition(|&rank| is_leaf(rank));
        let arrangement = Arrangement::new(collective, core, &leaves, machine);

        let worst = |ranks: &[Rank]| ranks.iter().map(|&rank| team[rank].figures).reduce(Figures::worst);
        let home = team[arrangement.core[0]].machine;
        let is_local =
            measures && arrangement.core.iter().all(|&rank| team[rank].machine == home && !team[rank].is_tab);
        let hosts = worst(&arrangement.core).unwrap_or(figures);
        let core = match (is_local, shares_memory) {
            (true, true) => Figures::SHARED,
            (true, false) => Figures::LOOPBACK,
            (false, _) => hosts,
        };

        // Where there are leaves, the core is in the order of its machines.
        let homes: Vec<_> = arrangement.core.iter().map(|&rank| team[rank].machine).collect();
        let far =
            leaves.iter().map(|&leaf| team[leaf]).filter(|site| homes.binary_search(&site.machine).is_err());
        let widest = arrangement.widest();
        let (leaves_per_port, hosts_per_port) =
            (fullest(far.clone()) as f64, far.count().clamp(1, widest) as f64);

        // A few segments fit in a ring, so that each is reduced where it lies while the next is written.
        let has_rings = shares_memory && fullest(team.iter().copied().filter(|site| !site.is_tab)) > 1;
        let fitting = (shared_ring_bytes(fullest(self.sites.iter())) as u32 / 4).min(SHARED_SEGMENT);
        Setting {
            max_segment: if has_rings { max_segment.min(fitting) } else { max_segment },
            leaves: worst(&leaves).unwrap_or(core),
            shares_ports: measures && !is_local,
            arrangement,
            core,
            hosts,
            leaves_per_port,
            hosts_per_port,
        }
    }
}

/// The most that are on one machine, and at least 1.
fn fullest<'a>(sites: impl Iterator<Item = &'a Site>) -> usize {
    let mut counts = BTreeMap::new();
    sites.for_each(|site| *counts.entry(site.machine).or_insert(0) += 1);
    counts.into_values().max().unwrap_or(1)
}

impl Setting {
    pub fn with_fixed_figures(&self) -> Self {
        Self { core: Figures::LOOPBACK, max_segment: MAX_SEGMENT, shares_ports: false, ..self.clone() }
    }

    /// Deals chunks to whichever rank would be done first. A rank sends the chunks that it does not own
    /// once, and those that it owns to all others.
    fn weighted(mut self, team: &[&Site]) -> Self {
        let (core, size) = (&self.arrangement.core, team.len());
        let mut loads = vec![2 * size; size];
        let seconds =
            |load: usize, position: usize| load as f64 / team[core[position]].figures.bandwidth as f64;
        let mut owners = Vec::new();
        for _ in 0..2 * size {
            let after = |&position: &usize| seconds(loads[position] + size - 2, position);
            let owner = (0..size).min_by(|one, other| after(one).total_cmp(&after(other))).unwrap_or(0);
            loads[owner] += size - 2;
            owners.push(owner);
        }
        // The model costs the heaviest load, so it gets the bandwidth at which that takes as long as the slowest.
        let slowest = (0..size).map(|position| seconds(loads[position], position)).fold(0.0, f64::max);
        self.core.bandwidth = (loads.iter().copied().max().unwrap_or(0) as f64 / slowest) as u64;
        self.arrangement.owners = owners;
        self
    }

    /// How many times a rank's load passes its machine's port.
    pub fn crowding(&self, algorithm: Algorithm, cost: &Cost) -> f64 {
        let (machines, widest) = (&self.arrangement.machines, self.arrangement.widest());
        match algorithm {
            _ if !self.shares_ports || machines.len() == 1 => 1.0,
            Algorithm::Ring | Algorithm::Chain => 1.0,
            Algorithm::Hierarchical => (2 * (machines.len() - 1) * widest) as f64 / cost.load as f64,
            _ => widest as f64,
        }
    }
}
