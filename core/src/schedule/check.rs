//! Runs all ranks' schedules on symbols, to prove them right for every input.

use std::collections::{BTreeSet, HashMap};

use super::place::Place;
use super::step::{Chunk, Schedule, Source, Step};
use crate::{Collective, Rank};

/// What is wrong with a set of schedules.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages explain the fields")]
#[non_exhaustive]
pub enum Flaw {
    #[error("rank {rank} uses chunk {chunk} in two lanes")]
    SharedChunk { rank: Rank, chunk: Chunk },
    #[error("rank {rank} uses chunk {chunk}, which it does not hold")]
    NotHeld { rank: Rank, chunk: Chunk },
    #[error("rank {rank} may overwrite chunk {chunk} in place before reading it")]
    Overwritten { rank: Rank, chunk: Chunk },
    #[error("rank {rank} reduces chunk {chunk} after it is final")]
    AlreadyFinal { rank: Rank, chunk: Chunk },
    #[error("rank {rank} sends chunk {chunk} to rank {to}, which does not take it")]
    Unwanted { rank: Rank, to: Rank, chunk: Chunk },
    #[error("rank {rank} waits for ever for chunk {chunk}")]
    Deadlock { rank: Rank, chunk: Chunk },
    #[error("rank {rank} writes chunk {chunk} twice, or outside its output")]
    StrayWrite { rank: Rank, chunk: Chunk },
    #[error("rank {rank} never writes chunk {chunk}")]
    Missing { rank: Rank, chunk: Chunk },
    #[error("rank {rank} ends with contributions {contributions:?} in chunk {chunk}")]
    WrongContributions { rank: Rank, chunk: Chunk, contributions: Vec<Rank> },
    #[error("rank {rank} reduces chunk {chunk} in another order than other ranks")]
    OrderDiffers { rank: Rank, chunk: Chunk },
}

/// What correct schedules cost, to be held against their algorithm's formula.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Measured {
    /// The longest chain of messages, each waiting for the one before.
    pub hops: usize,
    /// The most chunks that one rank sends, or receives.
    pub load: usize,
    /// The most chunks that one rank receives to reduce.
    pub reduced: usize,
}

/// A version of a chunk. Equal `order`s mean equal expressions, and so equal bits.
#[derive(Clone)]
struct Symbol {
    order: usize,
    contributions: Vec<Rank>,
    is_final: bool,
}

struct Checker<'a> {
    collective: Collective,
    place: &'a Place<'a>,
    parts: usize,
    orders: HashMap<(usize, usize), usize>,
    /// By sender, receiver, chunk and finality; with the hops so far.
    in_transit: HashMap<(Rank, Rank, Chunk, bool), (Symbol, usize)>,
    sent: BTreeSet<(Rank, Rank, Chunk, bool)>,
    held: HashMap<(Rank, Chunk), Symbol>,
    outputs: HashMap<(Rank, Chunk), Symbol>,
    /// Chunks sent, received, and received to be reduced.
    traffic: Vec<[usize; 3]>,
}

/// Proves that `schedules`, one for each rank, never deadlock and leave each contribution exactly once
/// in each output, in one order on all ranks, also in place. Each share is split into `parts` chunks.
pub fn check(
    collective: Collective,
    place: &Place,
    parts: usize,
    schedules: &[Schedule],
) -> Result<Measured, Flaw> {
    let mut checker = Checker {
        collective,
        place,
        parts,
        orders: HashMap::new(),
        in_transit: HashMap::new(),
        sent: BTreeSet::new(),
        held: HashMap::new(),
        outputs: HashMap::new(),
        traffic: vec![[0; 3]; place.size],
    };
    let mut lanes = Vec::new();
    for (rank, schedule) in schedules.iter().enumerate() {
        checker.check_lanes(rank, schedule)?;
        lanes.extend(schedule.iter().map(|lane| (rank, &lane.0[..], 0)));
    }

    let mut moved = true;
    while std::mem::take(&mut moved) {
        for (rank, steps, hops) in &mut lanes {
            while let [step, rest @ ..] = *steps
                && checker.take(*rank, step, hops)?
            {
                (*steps, moved) = (rest, true);
            }
        }
    }
    if let Some(&(rank, steps, _)) = lanes.iter().find(|(_, steps, _)| !steps.is_empty()) {
        return Err(Flaw::Deadlock { rank, chunk: steps[0].chunk() });
    }
    if let Some(&(rank, to, chunk, _)) = checker.in_transit.keys().min() {
        return Err(Flaw::Unwanted { rank, to, chunk });
    }
    checker.check_outputs()?;
    let most = |kind: usize| checker.traffic.iter().map(|counts| counts[kind]).max().unwrap_or(0);
    let hops = lanes.iter().map(|&(.., hops)| hops).max().unwrap_or(0);
    Ok(Measured { hops, load: most(0).max(most(1)), reduced: most(2) })
}

impl Checker<'_> {
    fn combines(&self) -> bool {
        self.collective.reduces() || self.collective == Collective::Barrier
    }

    fn chunks(&self) -> usize {
        match self.collective {
            Collective::AllToAll => self.place.size * self.place.size,
            collective if collective.has_shares() => self.place.size * self.parts,
            _ => self.parts,
        }
    }

    /// Whether the chunk is in the rank's input, and whether it belongs in its output.
    fn roles(&self, rank: Rank, chunk: Chunk) -> [bool; 2] {
        let [input, output] = Place::shares_of(self.collective, self.place.size, self.parts, chunk);
        let is_root = rank == self.place.root;
        match self.collective {
            _ if chunk >= self.chunks() => [false, false],
            Collective::AllReduce | Collective::Barrier => [true, true],
            Collective::Reduce => [true, is_root],
            Collective::ReduceScatter => [true, output == rank],
            Collective::Broadcast | Collective::Send | Collective::Receive => [is_root, true],
            Collective::AllGather => [input == rank, true],
            Collective::Gather => [input == rank, is_root],
            Collective::Scatter => [is_root, output == rank],
            Collective::AllToAll => [output == rank, input == rank],
        }
    }

    /// Lanes must not share chunks. In all-to-all, two chunks share memory when the call is in place.
    fn check_lanes(&self, rank: Rank, schedule: &Schedule) -> Result<(), Flaw> {
        let mut last_use = HashMap::new();
        for (index, lane) in schedule.iter().enumerate() {
            for step in &lane.0 {
                let chunk = step.chunk();
                if last_use.insert(chunk, index).is_some_and(|other| other != index) {
                    return Err(Flaw::SharedChunk { rank, chunk });
                }
                if let (Collective::AllToAll, &Step::Receive { from, .. }) = (self.collective, step) {
                    let chunk = self.place.parcel(rank, from);
                    if last_use.get(&chunk) != Some(&index) {
                        return Err(Flaw::Overwritten { rank, chunk });
                    }
                }
            }
        }
        Ok(())
    }

    fn own(&self, rank: Rank, chunk: Chunk) -> Result<Symbol, Flaw> {
        match self.held.get(&(rank, chunk)) {
            Some(symbol) => Ok(symbol.clone()),
            None if self.roles(rank, chunk)[0] => {
                Ok(Symbol { order: rank, contributions: vec![rank], is_final: !self.combines() })
            }
            None => Err(Flaw::NotHeld { rank, chunk }),
        }
    }

    fn arrive(
        &mut self,
        from: Rank,
        rank: Rank,
        chunk: Chunk,
        is_final: bool,
        hops: &mut usize,
    ) -> Option<Symbol> {
        let (symbol, so_far) = self.in_transit.remove(&(from, rank, chunk, is_final))?;
        *hops = (*hops).max(so_far);
        self.traffic[rank][1] += 1;
        self.traffic[rank][2] += usize::from(!is_final);
        Some(symbol)
    }

    /// Takes a step, unless it has to wait.
    fn take(&mut self, rank: Rank, step: &Step, hops: &mut usize) -> Result<bool, Flaw> {
        let chunk = step.chunk();
        let result = match step {
            &Step::Send { to, .. } => {
                let symbol = self.own(rank, chunk)?;
                let key = (rank, to, chunk, symbol.is_final);
                if to == rank || !self.sent.insert(key) {
                    return Err(Flaw::Unwanted { rank, to, chunk });
                }
                self.in_transit.insert(key, (symbol, *hops + 1));
                self.traffic[rank][0] += 1;
                return Ok(true);
            }
            &Step::Receive { from, .. } => match self.arrive(from, rank, chunk, true, hops) {
                Some(symbol) => symbol,
                None => return Ok(false),
            },
            Step::Keep { .. } => self.own(rank, chunk)?,
            Step::Reduce { sources, finish, .. } => {
                let is_here = |source: &Source| match *source {
                    Source::Own => true,
                    Source::Peer(from) => self.in_transit.contains_key(&(from, rank, chunk, false)),
                };
                if !sources.iter().all(is_here) {
                    return Ok(false);
                }
                Symbol { is_final: *finish, ..self.fold(rank, chunk, sources, hops)? }
            }
        };
        if result.is_final
            && (!self.roles(rank, chunk)[1] || self.outputs.insert((rank, chunk), result.clone()).is_some())
        {
            return Err(Flaw::StrayWrite { rank, chunk });
        }
        self.held.insert((rank, chunk), result);
        Ok(true)
    }

    fn fold(
        &mut self,
        rank: Rank,
        chunk: Chunk,
        sources: &[Source],
        hops: &mut usize,
    ) -> Result<Symbol, Flaw> {
        let mut result: Option<Symbol> = None;
        for &source in sources {
            let next = match source {
                Source::Own => self.own(rank, chunk)?,
                Source::Peer(from) => {
                    self.arrive(from, rank, chunk, false, hops).ok_or(Flaw::Deadlock { rank, chunk })?
                }
            };
            if next.is_final {
                return Err(Flaw::AlreadyFinal { rank, chunk });
            }
            match &mut result {
                None => result = Some(next),
                Some(result) => {
                    let fresh = self.place.size + self.orders.len();
                    result.order = *self.orders.entry((result.order, next.order)).or_insert(fresh);
                    result.contributions.extend(next.contributions);
                }
            }
        }
        result.ok_or(Flaw::NotHeld { rank, chunk })
    }

    fn check_outputs(&self) -> Result<(), Flaw> {
        let ranks = || 0..self.place.size;
        let is_barrier = self.collective == Collective::Barrier;
        for chunk in 0..self.chunks() {
            let expected: Vec<_> = ranks().filter(|&rank| self.roles(rank, chunk)[0]).collect();
            let mut order = None;
            for rank in ranks().filter(|&rank| self.roles(rank, chunk)[1]) {
                let symbol = self.outputs.get(&(rank, chunk)).ok_or(Flaw::Missing { rank, chunk })?;
                let mut contributions = symbol.contributions.clone();
                contributions.sort_unstable();
                // A barrier needs only to hear of each rank, however often and in whatever order.
                if is_barrier {
                    contributions.dedup();
                }
                if contributions != expected {
                    return Err(Flaw::WrongContributions { rank, chunk, contributions });
                }
                if *order.get_or_insert(symbol.order) != symbol.order && !is_barrier {
                    return Err(Flaw::OrderDiffers { rank, chunk });
                }
            }
        }
        Ok(())
    }
}
