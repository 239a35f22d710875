//! Finds ranks that wait for each other.
//!
//! That is no error, as another thread of one of them may yet make the missing call. So the ranks get a line
//! on standard error, and go on waiting.

use std::collections::{BTreeMap, BTreeSet};

use super::Hub;
use crate::Rank;
use crate::error::name_ranks;
use crate::membership::{BLOCKED_PERIOD, TICK};
use crate::wire::{Blocked, FromHub, Obstacle};

/// The most ranks whose calls one line shows.
const SHOWN: usize = 8;

#[derive(Default)]
pub struct Blockages {
    /// What each blocked rank said last, and the ticks since then.
    reports: BTreeMap<Rank, (Blocked, u32)>,
    /// The ranks in the last line, and how long they had waited by then.
    named: Option<(Vec<Rank>, u32)>,
}

/// Ranks that a call waits for. It needs all of them, or with `any`, one.
struct Edges {
    ranks: Vec<Rank>,
    any: bool,
}

impl Blockages {
    pub fn note(&mut self, rank: Rank, report: Blocked) {
        self.reports.insert(rank, (report, 0));
    }

    /// Whether every frame between two ranks has arrived. If not, their link is just slow.
    fn are_level(&self, one: Rank, other: Rank) -> bool {
        let frames = |rank, peer| {
            let (report, _) = self.reports.get(&rank)?;
            Some(report.frames.iter().find(|(known, _)| *known == peer).map_or((0, 0), |&(_, frames)| frames))
        };
        frames(one, other)
            .zip(frames(other, one))
            .is_some_and(|(ours, (sent, received))| ours == (received, sent))
    }
}

impl Hub {
    pub(super) fn tick_blockages(&mut self) {
        // A rank that is still blocked says so again.
        self.blockages.reports.retain(|_, (_, age)| {
            *age += 1;
            *age <= BLOCKED_PERIOD + 2
        });
        if self.blockages.reports.len() < 2 || self.failure.is_some() {
            self.blockages.named = None;
            return;
        }
        let cycle = self.find_cycle();
        let waited = |rank: &Rank| self.blockages.reports[rank].0.ticks;
        let (ranks, Some(ticks)) = (Vec::from_iter(cycle.keys().copied()), cycle.keys().map(waited).min())
        else {
            return;
        };
        let is_too_soon = |(named, before): &(Vec<Rank>, u32)| {
            *named == ranks && (*before..before.saturating_mul(4)).contains(&ticks)
        };
        if self.blockages.named.as_ref().is_some_and(is_too_soon) {
            return;
        }
        let describe = |(rank, (call, peers)): (&Rank, &(&str, Vec<Rank>))| {
            format!("on rank {rank}, {call} waits for {}", name_ranks(peers))
        };
        let waits: Vec<_> = cycle.iter().take(SHOWN).map(describe).collect();
        let line = format!("{} wait for each other: {}", name_ranks(&ranks), waits.join("; "));
        let after = TICK.saturating_mul(ticks);
        ranks.iter().for_each(|&rank| self.tell(rank, FromHub::Deadlock { after, line: line.clone() }));
        self.blockages.named = Some((ranks, ticks));
    }

    /// The ranks that wait for each other, each with one of its calls and whom that waits for.
    fn find_cycle(&self) -> BTreeMap<Rank, (&str, Vec<Rank>)> {
        let reports = &self.blockages.reports;
        let mut absent = BTreeMap::new();
        let mut edges = |rank: Rank, obstacle: &Obstacle| match *obstacle {
            Obstacle::Collective { team, number } => {
                let ranks = absent.entry((team, number)).or_insert_with(|| self.absent_from((team, number)));
                Edges { ranks: ranks.iter().copied().filter(|&other| other != rank).collect(), any: false }
            }
            Obstacle::Message(ref peers) => {
                let is_level = peers.iter().all(|&peer| self.blockages.are_level(rank, peer));
                Edges { ranks: if is_level { peers.clone() } else { Vec::new() }, any: true }
            }
        };
        let mut stuck: BTreeMap<Rank, Vec<Edges>> = BTreeMap::new();
        for (&rank, (report, _)) in reports.iter().filter(|(_, (report, _))| !report.calls.is_empty()) {
            stuck.insert(rank, report.calls.iter().map(|(_, obstacle)| edges(rank, obstacle)).collect());
        }

        // A rank is in no cycle if one of its calls may yet end, or if none of the others waits for it.
        loop {
            let ranks: BTreeSet<_> = stuck.keys().copied().collect();
            let awaited: BTreeSet<_> =
                stuck.values().flatten().flat_map(|edges| edges.ranks.clone()).collect();
            let is_stuck = |Edges { ranks: peers, any }: &Edges| {
                let count = peers.iter().filter(|peer| ranks.contains(peer)).count();
                count > 0 && (!any || count == peers.len())
            };
            stuck.retain(|rank, calls| awaited.contains(rank) && calls.iter().all(is_stuck));
            if stuck.len() == ranks.len() {
                let first_call = |(rank, mut calls): (Rank, Vec<Edges>)| {
                    calls[0].ranks.retain(|peer| ranks.contains(peer));
                    (rank, (&*reports[&rank].0.calls[0].0, calls.swap_remove(0).ranks))
                };
                return stuck.into_iter().map(first_call).collect();
            }
        }
    }

    /// The blocked ranks that have not begun a collective, or hold it back.
    fn absent_from(&self, call: (u64, u64)) -> Vec<Rank> {
        let reports = &self.blockages.reports;
        let mut ranks = self.surveys.get(&call).map(|survey| survey.silent()).unwrap_or_default();
        ranks.retain(|rank| reports.contains_key(rank));
        ranks.extend(
            reports.iter().filter(|(_, (report, _))| report.held.contains(&call)).map(|(rank, _)| rank),
        );
        ranks
    }
}
