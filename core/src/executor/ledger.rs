//! What this rank has called, for comparing with the other ranks: when one of them waits, and when one
//! of them leaves.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::wire::{Answer, Calls};
use crate::{Rank, Team};

/// Finished calls remembered in each team.
const REMEMBERED: usize = 64;

/// The kinds of call, out of those, that an error shows.
const SHOWN: usize = 4;

#[derive(Default)]
pub struct Ledger {
    logs: BTreeMap<u64, Log>,
    /// The team of the last collective with other ranks.
    pub last_team: u64,
}

struct Log {
    team: Arc<Team>,
    started: u64,
    recent: VecDeque<Answer>,
}

impl Log {
    fn calls(&self, count: u64) -> Calls {
        let members = if self.team.id == Team::WHOLE { Vec::new() } else { self.team.members.clone() };
        Calls { team: self.team.id, members, count }
    }
}

impl Ledger {
    /// Numbers a team's next call.
    pub fn record(&mut self, team: &Arc<Team>, answer: Answer) -> u64 {
        if team.id != Team::ALONE {
            self.last_team = team.id;
        }
        let log = self.logs.entry(team.id).or_insert_with(|| Log {
            team: team.clone(),
            started: 0,
            recent: VecDeque::new(),
        });
        if log.recent.len() == REMEMBERED {
            log.recent.pop_front();
        }
        log.recent.push_back(answer);
        log.started += 1;
        log.started
    }

    /// The calls that this rank has begun in a team.
    pub fn count(&self, team: u64) -> u64 {
        self.logs.get(&team).map_or(0, |log| log.started)
    }

    pub fn teams(&self) -> impl Iterator<Item = &Team> {
        self.logs.values().map(|log| &*log.team)
    }

    pub fn all_calls(&self) -> Vec<Calls> {
        self.logs.values().map(|log| log.calls(log.started)).collect()
    }

    /// What this rank remembers of a team's call, if it has come that far.
    pub fn answer(&self, team: u64, number: u64) -> Option<(Calls, Answer)> {
        let log = self.logs.get(&team)?;
        let age = usize::try_from(log.started.checked_sub(number)?).unwrap_or(usize::MAX);
        Some((log.calls(number), log.recent.iter().rev().nth(age).cloned().unwrap_or(Answer::Forgotten)))
    }

    /// This rank's last collectives, a line for each run of equal ones.
    pub fn history(&self, rank: Rank) -> String {
        let Some(log) = self.logs.get(&self.last_team) else { return String::new() };
        let recent: Vec<_> = log.recent.iter().collect();
        let (mut lines, mut last) = (String::new(), log.started);
        for run in recent.chunk_by(PartialEq::eq).rev().take(SHOWN) {
            let first = last + 1 - run.len() as u64;
            let numbers = if first == last { format!("{last}") } else { format!("{first} to {last}") };
            let call =
                if let Answer::Made(signature) = run[0] { signature.to_string() } else { "refused".into() };
            lines = format!("\n    {numbers}: {call}{lines}");
            last = first - 1;
        }
        let place = if self.last_team == Team::WHOLE { "" } else { ", in a sub-group" };
        format!("\n  rank {rank}'s last calls{place}:{lines}")
    }
}
