//! Fits any algorithm to uneven links: a core of ranks runs it in an order of its own, and each other rank
//! hangs from one of them as a leaf, which sends and receives each byte once.
//!
//! ```text
//! ranks 0 and 2 on one machine, 1 and 3 on another, 4 slow:    0 → 2 → 1 → 3 → 0
//!                                                              ⇅
//!                                                              4
//! ```

use std::collections::BTreeSet;

use super::{Lane, Place, Schedule, Source, Step};
use crate::algorithms::{Algorithm, Cost, Recipe, weighted};
use crate::{Collective, Rank};

/// Who runs an algorithm, and in which order.
#[derive(Clone, Debug)]
pub struct Arrangement {
    collective: Collective,
    /// The rank at each position that the algorithm knows.
    pub core: Vec<Rank>,
    /// The positions on each machine.
    pub(crate) machines: Vec<Vec<usize>>,
    /// For each position, the ranks that hang from it.
    leaves: Vec<Vec<Rank>>,
    /// For a direct all-reduce with uneven shares, the position that owns each chunk.
    pub owners: Vec<usize>,
}

impl Arrangement {
    /// In the others each rank has a share of its own, and a ring carries each byte once as it is.
    pub fn takes_leaves(collective: Collective) -> bool {
        !collective.has_shares() && !collective.is_message()
    }

    /// Puts a machine's ranks next to each other, so that a ring leaves it once. Leaves are spread over the
    /// ranks of their own machine, or over all. A root must be in the core.
    pub fn new(
        collective: Collective,
        mut core: Vec<Rank>,
        leaves: &[Rank],
        machine: impl Fn(Rank) -> u32,
    ) -> Self {
        // These have one algorithm, in which order means nothing.
        if !collective.counts_pairwise() && !collective.is_message() {
            core.sort_by_key(|&rank| machine(rank));
        }
        let positions: Vec<_> = (0..core.len()).collect();
        let machines = positions.chunk_by(|&one, &other| machine(core[one]) == machine(core[other]));
        let mut hung = vec![Vec::new(); core.len()];
        for &leaf in leaves {
            let burden = |&position: &usize| (machine(core[position]) != machine(leaf), hung[position].len());
            let host = positions.iter().copied().min_by_key(burden).unwrap_or(0);
            hung[host].push(leaf);
        }
        Self {
            collective,
            machines: machines.map(<[_]>::to_vec).collect(),
            core,
            leaves: hung,
            owners: Vec::new(),
        }
    }

    pub(crate) fn most_leaves(&self) -> usize {
        self.leaves.iter().map(Vec::len).max().unwrap_or(0)
    }

    pub(crate) fn suits(&self, recipe: &Recipe) -> bool {
        self.owners.is_empty() || recipe.algorithm == Algorithm::Direct
    }

    /// The links that each rank needs, or 0 for an algorithm in which they do not grow with the group's size.
    pub(crate) fn links(&self, recipe: &Recipe) -> usize {
        match recipe.algorithm {
            Algorithm::Direct | Algorithm::ScatterAllGather => self.core.len() - 1,
            Algorithm::Hierarchical => self.widest() - 1 + self.machines.len() - 1,
            _ => 0,
        }
    }

    /// The most ranks of the core that are on one machine.
    pub(crate) fn widest(&self) -> usize {
        self.machines.iter().map(Vec::len).max().unwrap_or(1)
    }

    fn place(&self, rank: Rank, root: Rank, channels: usize) -> Place<'_> {
        let position = |rank| self.core.iter().position(|&other| other == rank).unwrap_or(0);
        let root = if self.collective.has_root() { position(root) } else { 0 };
        Place { rank: position(rank), size: self.core.len(), root, channels, machines: &self.machines }
    }

    /// What the core's part costs.
    pub fn cost(&self, recipe: &Recipe, root: Rank, channels: usize) -> Cost {
        let place = self.place(root, root, channels);
        if self.owners.is_empty() { (recipe.cost)(&place) } else { weighted::cost(&place, &self.owners) }
    }

    /// A rank's schedule, in the team's own ranks and chunks.
    pub fn schedule(&self, recipe: &Recipe, rank: Rank, root: Rank, channels: usize) -> Schedule {
        let (place, parts) = (self.place(rank, root, channels), self.cost(recipe, root, channels).parts);
        let (gives, takes) =
            (self.collective != Collective::Broadcast, self.collective != Collective::Reduce);
        if let Some(host) = self.leaves.iter().position(|leaves| leaves.contains(&rank)) {
            let host = self.core[host];
            let lane = |chunk| {
                let steps = [
                    gives.then_some(Step::Send { chunk, to: host }),
                    takes.then_some(Step::Receive { chunk, from: host }),
                ];
                Lane(steps.into_iter().flatten().collect())
            };
            return (0..parts).map(lane).collect();
        }

        let leaves = &self.leaves[place.rank];
        let host = |Lane(steps)| {
            let (mut lane, mut begun) = (Lane::default(), BTreeSet::new());
            for step in steps {
                let step = self.renamed(step, parts);
                let chunk = step.chunk();
                if gives && !leaves.is_empty() && begun.insert(chunk) {
                    lane.reduce(
                        chunk,
                        [Source::Own].into_iter().chain(leaves.iter().copied().map(Source::Peer)),
                        false,
                    );
                }
                let is_final = !matches!(step, Step::Send { .. } | Step::Reduce { finish: false, .. });
                lane.0.push(step);
                leaves.iter().filter(|_| takes && is_final).for_each(|&leaf| lane.send(chunk, leaf));
            }
            lane
        };
        let schedule = if self.owners.is_empty() {
            (recipe.schedule)(&place)
        } else {
            weighted::schedule(&place, &self.owners)
        };
        schedule.into_iter().map(host).collect()
    }

    fn renamed(&self, mut step: Step, parts: usize) -> Step {
        let (Step::Send { chunk, .. }
        | Step::Receive { chunk, .. }
        | Step::Keep { chunk }
        | Step::Reduce { chunk, .. }) = &mut step;
        if matches!(self.collective, Collective::ReduceScatter | Collective::AllGather) {
            *chunk = self.core[*chunk / parts] * parts + *chunk % parts;
        }
        match &mut step {
            Step::Send { to: peer, .. } | Step::Receive { from: peer, .. } => *peer = self.core[*peer],
            Step::Reduce { sources, .. } => sources.iter_mut().for_each(|source| {
                if let Source::Peer(peer) = source {
                    *peer = self.core[*peer];
                }
            }),
            Step::Keep { .. } => {}
        }
        step
    }
}
