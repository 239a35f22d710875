//! What this rank has called, for comparing with the other ranks: when one of them waits, and when one
//! of them leaves.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Executor;
use crate::wire::{Answer, Calls, Farewell, Key, Tally};
use crate::{Error, Rank, Team};

/// Finished calls remembered in each team.
const REMEMBERED: usize = 64;

/// The kinds of call, out of those, that an error shows.
const SHOWN: usize = 4;

pub struct Log {
    pub team: Arc<Team>,
    pub started: u64,
    pub unfinished: usize,
    recent: VecDeque<Answer>,
}

impl Log {
    pub fn new(team: &Arc<Team>) -> Self {
        Self { team: team.clone(), started: 0, unfinished: 0, recent: VecDeque::new() }
    }

    /// Numbers the next call.
    pub fn record(&mut self, answer: Answer) -> u64 {
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(answer);
        self.started += 1;
        self.started
    }

    fn calls(&self, count: u64) -> Calls {
        let members = if self.team.id == Team::WHOLE { Vec::new() } else { self.team.members.clone() };
        Calls { team: self.team.id, members, count }
    }
}

impl Executor {
    /// What this rank did as a team's call, if it has come that far.
    pub fn answer(&self, team: u64, number: u64) -> Option<(Calls, Answer)> {
        let log = self.logs.get(&team)?;
        let age = usize::try_from(log.started.checked_sub(number)?).unwrap_or(usize::MAX);
        let answer = match self.calls.get(&Key::Collective { team, number }) {
            Some(call) => Answer::Made(call.plan.signature),
            None => log.recent.iter().rev().nth(age).cloned().unwrap_or(Answer::Forgotten),
        };
        Some((log.calls(number), answer))
    }

    /// This rank's last collectives, a line for each run of equal ones.
    pub fn history(&self) -> String {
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
        format!("\n  rank {}'s last calls{place}:{lines}", self.rank)
    }

    pub fn farewell(&self) -> Farewell {
        let tallies = self.resources.flow.peers.iter().map(|peer| peer.tally).enumerate();
        Farewell {
            calls: self.logs.values().map(|log| log.calls(log.started)).collect(),
            tallies: tallies.filter(|(_, tally)| *tally != Tally::default()).collect(),
        }
    }

    /// Whether this rank has finished all that a leaver took part in. Fails if it needs more of it.
    pub fn is_level_with(&self, leaver: Rank, farewell: &Farewell) -> Result<bool, Error> {
        let me = self.rank;
        for log in
            self.logs.values().filter(|log| log.team.id == Team::WHOLE || log.team.members.contains(&leaver))
        {
            let theirs =
                farewell.calls.iter().find(|calls| calls.team == log.team.id).map_or(0, |calls| calls.count);
            let next = theirs.saturating_add(1);
            if let Some((_, answer)) = self.answer(log.team.id, next) {
                let detail = match answer {
                    Answer::Made(signature) => {
                        format!("before call {next}, in which rank {me} called {signature}")
                    }
                    _ => format!("before call {next}, which rank {me} made"),
                };
                return Err(Error::ClosedEarly { rank: leaver, detail });
            }
        }
        let (ours, theirs) = (&self.resources.flow.peers[leaver], farewell.tally(me));
        if ours.tally.messages_sent > theirs.messages_received {
            return Err(Error::ClosedEarly {
                rank: leaver,
                detail: format!("without receiving a message from rank {me}"),
            });
        }
        let is_level = |calls: &Calls| {
            self.logs.get(&calls.team).is_some_and(|log| log.started == calls.count && log.unfinished == 0)
        };
        let receiving =
            Key::Received { from: leaver, number: 0 }..=Key::Received { from: leaver, number: u64::MAX };
        Ok(farewell.calls.iter().all(is_level)
            && ours.tally.messages_received == theirs.messages_sent
            && ours.data_frames_received == theirs.data_frames_sent
            && self.calls.range(receiving).next().is_none())
    }

    /// Fails if a receive waits for a message that only ranks which have left could have sent.
    pub fn check_receives<'a>(
        &self,
        farewell_of: impl Fn(Rank) -> Option<&'a Farewell>,
    ) -> Result<(), Error> {
        let me = self.rank;
        let is_silent = |rank: Rank| {
            farewell_of(rank).is_some_and(|farewell| {
                farewell.tally(me).messages_sent == self.resources.flow.peers[rank].offers_received
            })
        };
        for receive in &self.mailbox.posted {
            let members = &receive.call.team.members;
            let mut senders = members
                .iter()
                .copied()
                .filter(|&rank| rank != me && receive.from.is_none_or(|from| from == rank));
            if senders.clone().all(is_silent)
                && let Some(rank) = senders.next()
            {
                let detail = format!("while rank {me} waited to receive {}", receive.call.plan.signature);
                return Err(Error::ClosedEarly { rank, detail });
            }
        }
        Ok(())
    }
}

impl Farewell {
    fn tally(&self, rank: Rank) -> Tally {
        self.tallies.iter().find(|(peer, _)| *peer == rank).map_or_else(Tally::default, |&(_, tally)| tally)
    }
}
