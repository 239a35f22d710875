//! Finds ranks that wait for each other.
//!
//! That is no error, as another thread of one of them may yet make the missing call. So the ranks get a line
//! on standard error, and go on waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::Rank;
use crate::error::name_ranks;
use crate::membership::survey::{CallKey, Surveys};
use crate::membership::ticks::{BLOCKED_PERIOD, TICK};
use crate::wire::{Blocked, Obstacle};

/// The most ranks whose calls one line shows.
const SHOWN: usize = 8;

/// The reports of the ranks that are blocked.
#[derive(Default)]
pub struct Blockages {
    /// What each blocked rank said last, and the ticks since then.
    reports: BTreeMap<Rank, (Blocked, u32)>,
    /// The ranks in the last line, and how long they had waited by then.
    named: Option<(Vec<Rank>, u32)>,
}

/// Ranks that have waited for each other for the time `after`, and the line that says so.
pub struct Deadlock {
    pub ranks: Vec<Rank>,
    pub after: Duration,
    pub line: String,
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
    fn are_in_step(&self, one: Rank, other: Rank) -> bool {
        let frames = |rank, peer| {
            let (report, _) = self.reports.get(&rank)?;
            Some(report.frames.iter().find(|(known, _)| *known == peer).map_or((0, 0), |&(_, frames)| frames))
        };
        frames(one, other)
            .zip(frames(other, one))
            .is_some_and(|(ours, (sent, received))| ours == (received, sent))
    }

    /// Forgets old reports. A rank that is still blocked repeats its report, so the others have moved on.
    pub fn tick(&mut self) {
        self.reports.retain(|_, (_, age)| {
            *age += 1;
            *age <= BLOCKED_PERIOD + 2
        });
    }

    /// The present deadlock, unless the same ranks were told of it and their wait has not grown fourfold since.
    pub fn new_deadlock(&mut self, surveys: &Surveys) -> Option<Deadlock> {
        if self.reports.len() < 2 {
            self.named = None;
            return None;
        }
        let cycle = self.find_cycle(surveys);
        let ranks = Vec::from_iter(cycle.keys().copied());
        let ticks = ranks.iter().map(|rank| self.reports[rank].0.ticks).min()?;
        let is_too_soon = |(named, before): &(Vec<Rank>, u32)| {
            *named == ranks && (*before..before.saturating_mul(4)).contains(&ticks)
        };
        if self.named.as_ref().is_some_and(is_too_soon) {
            return None;
        }
        let describe = |(rank, (call, peers)): (&Rank, &(&str, Vec<Rank>))| {
            format!("on rank {rank}, {call} waits for {}", name_ranks(peers))
        };
        let waits: Vec<_> = cycle.iter().take(SHOWN).map(describe).collect();
        let line = format!(
            "{} wait for each other, unless another thread steps in: {}",
            name_ranks(&ranks),
            waits.join("; ")
        );
        self.named = Some((ranks.clone(), ticks));
        Some(Deadlock { ranks, after: TICK.saturating_mul(ticks), line })
    }

    /// The ranks that wait for each other, each with one of its calls and whom that waits for.
    fn find_cycle(&self, surveys: &Surveys) -> BTreeMap<Rank, (&str, Vec<Rank>)> {
        let reports = &self.reports;
        let mut absent = BTreeMap::new();
        let mut edges = |rank: Rank, obstacle: &Obstacle| match *obstacle {
            Obstacle::Collective { team, number } => {
                let ranks =
                    absent.entry((team, number)).or_insert_with(|| self.absent_from((team, number), surveys));
                Edges { ranks: ranks.iter().copied().filter(|&other| other != rank).collect(), any: false }
            }
            Obstacle::Message(ref peers) => {
                let is_in_step = peers.iter().all(|&peer| self.are_in_step(rank, peer));
                Edges { ranks: if is_in_step { peers.clone() } else { Vec::new() }, any: true }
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
    fn absent_from(&self, call: CallKey, surveys: &Surveys) -> Vec<Rank> {
        let reports = &self.reports;
        let mut ranks = surveys.get(&call).map(|survey| survey.silent()).unwrap_or_default();
        ranks.retain(|rank| reports.contains_key(rank));
        ranks.extend(
            reports.iter().filter(|(_, (report, _))| report.held.contains(&call)).map(|(rank, _)| rank),
        );
        ranks
    }
}
