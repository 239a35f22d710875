//! What this rank has called, for comparing with the other ranks: when one of them waits, and when one
//! of them leaves.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{Call, Executor, Hold};
use crate::wire::{Answer, Calls, Farewell, Key, Tally};
use crate::{CallId, Error, Rank, Team};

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

    /// Fails if this rank has begun a call that a leaver will never make. Looks at one team, or at all.
    pub fn check_calls(&self, leaver: &Leaver, team: Option<u64>) -> Result<(), Error> {
        let (me, rank) = (self.rank, leaver.rank);
        let logs = self.logs.range(team.map_or(0..=u64::MAX, |team| team..=team)).map(|(_, log)| log);
        for log in logs.filter(|log| log.team.id == Team::WHOLE || log.team.members.contains(&rank)) {
            let next = leaver.calls.get(&log.team.id).map_or(1, |count| count.saturating_add(1));
            if let Some((_, answer)) = self.answer(log.team.id, next) {
                let detail = match answer {
                    Answer::Made(signature) => {
                        format!("before call {next}, in which rank {me} called {signature}")
                    }
                    _ => format!("before call {next}, which rank {me} made"),
                };
                return Err(Error::ClosedEarly { rank, detail });
            }
        }
        if self.resources.flow.peers[rank].tally.messages_sent > leaver.tally.messages_received {
            return Err(Error::ClosedEarly {
                rank,
                detail: format!("without receiving a message from rank {me}"),
            });
        }
        Ok(())
    }

    /// Whether this rank has finished all that a leaver took part in.
    pub fn is_level_with(&self, leaver: &mut Leaver) -> bool {
        let is_level = |team: &mut u64| {
            self.logs.get(team).is_some_and(|log| log.started == leaver.calls[team] && log.unfinished == 0)
        };
        while leaver.unfinished.pop_if(is_level).is_some() {}
        let ours = &self.resources.flow.peers[leaver.rank];
        let [first, last] = [0, u64::MAX].map(|number| Key::Received { from: leaver.rank, number });
        leaver.unfinished.is_empty()
            && ours.tally.messages_received == leaver.tally.messages_sent
            && ours.data_frames_received == leaver.tally.data_frames_sent
            && self.calls.range(first..=last).next().is_none()
    }

    /// Whether all of a leaver's messages have been offered to this rank.
    pub fn has_heard_all(&self, leaver: &Leaver) -> bool {
        self.resources.flow.peers[leaver.rank].offers_received == leaver.tally.messages_sent
    }

    /// The receives that wait for a message which only silent ranks could have sent, each with its error. Looks at
    /// one call, or at all.
    pub fn stranded_receives(
        &self,
        id: Option<CallId>,
        is_silent: impl Fn(Rank) -> bool,
    ) -> Vec<(Key, Error)> {
        let (me, mut stranded) = (self.rank, Vec::new());
        let [first, last] = [0, u64::MAX].map(|bound| Key::Posted(id.unwrap_or(CallId(bound))));
        for (&key, call) in self.calls.range(first..=last) {
            let Call { hold: Some(Hold::Unmatched(address)), team, plan, .. } = &**call else { continue };
            let senders = address.from.as_ref().map_or(&team.members[..], std::slice::from_ref);
            let mut senders = senders.iter().copied().filter(|&rank| rank != me);
            if senders.clone().all(&is_silent)
                && let Some(rank) = senders.next()
            {
                let hint = self.passed_over(call).unwrap_or_default();
                let detail = format!("while rank {me} waited to receive {}{hint}", plan.signature);
                stranded.push((key, Error::ClosedEarly { rank, detail }));
            }
        }
        stranded
    }
}

/// A rank that has said farewell.
pub struct Leaver {
    pub rank: Rank,
    /// How many calls it made in each team.
    calls: BTreeMap<u64, u64>,
    /// The teams in which this rank may have yet to come as far.
    unfinished: Vec<u64>,
    /// Its dealings with this rank.
    tally: Tally,
    /// Whether it is known to have no more messages on their way.
    pub is_silent: bool,
}

impl Leaver {
    pub fn new(rank: Rank, farewell: &Farewell, me: Rank) -> Self {
        let calls: BTreeMap<_, _> = farewell.calls.iter().map(|calls| (calls.team, calls.count)).collect();
        let tally = farewell.tallies.iter().find(|(peer, _)| *peer == me).map(|&(_, tally)| tally);
        let unfinished = calls.keys().copied().collect();
        Self { rank, calls, unfinished, tally: tally.unwrap_or_default(), is_silent: false }
    }
}
