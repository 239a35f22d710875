//! Fits any algorithm to uneven links: a core of ranks runs it in an order of its own, and each other rank
//! is a leaf of one of them, its parent. A leaf sends and receives each byte once.
//!
//! ```text
//! ranks 0 and 2 on one machine, 1 and 3 on another, 4 slow:    0 → 2 → 1 → 3 → 0
//!                                                              ⇅
//!                                                              4
//! ```

use std::collections::BTreeSet;

use crate::algorithms::{Cost, Recipe, Weighted};
use crate::schedule::{Chunk, Lane, Place, Schedule, Source, Step};
use crate::{Collective, Rank};

/// Who runs an algorithm, and in which order.
#[derive(Clone, Debug)]
pub struct Arrangement {
    collective: Collective,
    /// The rank at each position that the algorithm knows.
    pub core: Vec<Rank>,
    /// The positions on each machine.
    machines: Vec<Vec<usize>>,
    /// For each position, the ranks whose parent it is.
    leaves: Vec<Vec<Rank>>,
    /// If it is for a weighted variant, the position that owns each chunk.
    pub owners: Vec<usize>,
}

impl Arrangement {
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
        let mut children = vec![Vec::new(); core.len()];
        for &leaf in leaves {
            let preference =
                |&position: &usize| (machine(core[position]) != machine(leaf), children[position].len());
            let parent = positions.iter().copied().min_by_key(preference).unwrap_or(0);
            children[parent].push(leaf);
        }
        Self {
            collective,
            machines: machines.map(<[_]>::to_vec).collect(),
            core,
            leaves: children,
            owners: Vec::new(),
        }
    }

    pub(crate) fn most_leaves(&self) -> usize {
        self.leaves.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// The most ranks of the core that are on one machine.
    pub(crate) fn most_per_machine(&self) -> usize {
        self.machines.iter().map(Vec::len).max().unwrap_or(1)
    }

    /// Whether the algorithm can run in it.
    pub(crate) fn suits(&self, recipe: &Recipe) -> bool {
        (self.most_leaves() == 0 || recipe.takes_leaves) && (!self.is_weighted() || recipe.weighted.is_some())
    }

    pub(crate) fn is_weighted(&self) -> bool {
        !self.owners.is_empty()
    }

    fn weighted_variant(&self, recipe: &Recipe) -> Option<Weighted> {
        recipe.weighted.filter(|_| self.is_weighted())
    }

    /// What the algorithm is told on a rank of the core, with positions in place of ranks.
    pub(crate) fn place(&self, rank: Rank, root: Rank, channels: usize) -> Place<'_> {
        let position = |rank| self.core.iter().position(|&other| other == rank).unwrap_or(0);
        let root = if self.collective.has_root() { position(root) } else { 0 };
        Place { rank: position(rank), size: self.core.len(), root, channels, machines: &self.machines }
    }

    /// What the core's part costs.
    pub fn cost(&self, recipe: &Recipe, root: Rank, channels: usize) -> Cost {
        let place = self.place(root, root, channels);
        match self.weighted_variant(recipe) {
            Some(weighted) => (weighted.cost)(&place, &self.owners),
            None => (recipe.cost)(&place),
        }
    }

    /// A rank's schedule, in the team's own ranks and chunks.
    pub fn schedule(&self, recipe: &Recipe, rank: Rank, root: Rank, channels: usize) -> Schedule {
        let parts = self.cost(recipe, root, channels).parts;
        if let Some(parent) = self.leaves.iter().position(|leaves| leaves.contains(&rank)) {
            return (0..parts).map(|chunk| self.leaf_lane(chunk, self.core[parent])).collect();
        }
        let place = self.place(rank, root, channels);
        let schedule = match self.weighted_variant(recipe) {
            Some(weighted) => (weighted.schedule)(&place, &self.owners),
            None => (recipe.schedule)(&place),
        };
        let in_team = |Lane(steps)| steps.into_iter().map(|step| self.renamed(step, parts));
        schedule.into_iter().map(|lane| self.parent_lane(in_team(lane), &self.leaves[place.rank])).collect()
    }

    fn leaves_contribute(&self) -> bool {
        self.collective != Collective::Broadcast
    }

    fn leaves_get_results(&self) -> bool {
        self.collective != Collective::Reduce
    }

    fn leaf_lane(&self, chunk: Chunk, parent: Rank) -> Lane {
        let mut lane = Lane::default();
        if self.leaves_contribute() {
            lane.send(chunk, parent);
        }
        if self.leaves_get_results() {
            lane.receive(chunk, parent);
        }
        lane
    }

    /// A parent folds in its leaves' versions of a chunk before its first step on that chunk, and sends them
    /// the chunk as soon as it is final.
    fn parent_lane(&self, steps: impl Iterator<Item = Step>, leaves: &[Rank]) -> Lane {
        let (mut lane, mut begun) = (Lane::default(), BTreeSet::new());
        for step in steps {
            let chunk = step.chunk();
            if self.leaves_contribute() && !leaves.is_empty() && begun.insert(chunk) {
                let from_leaves = leaves.iter().copied().map(Source::Peer);
                lane.reduce(chunk, [Source::Own].into_iter().chain(from_leaves), false);
            }
            let is_final = !matches!(step, Step::Send { .. } | Step::Reduce { finish: false, .. });
            lane.0.push(step);
            if self.leaves_get_results() && is_final {
                leaves.iter().for_each(|&leaf| lane.send(chunk, leaf));
            }
        }
        lane
    }

    /// The step with ranks in place of positions, also where a position names a share.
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
