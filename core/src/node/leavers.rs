//! The ranks that have closed the group. Each keeps its links open until this rank has finished all that they
//! did together, and has released it. A call that needs more of a leaver is an error.

use std::collections::BTreeMap;

use crate::executor::{Executor, Hold};
use crate::wire::{Answer, Farewell, Key, Tally};
use crate::{CallId, Error, Rank, Result, Team};

#[derive(Default)]
pub struct Leavers {
    all: BTreeMap<Rank, Leaver>,
    /// Those that this rank has yet to release.
    held: Vec<Rank>,
}

struct Leaver {
    rank: Rank,
    /// How many calls it made in each team.
    calls: BTreeMap<u64, u64>,
    /// The teams in which this rank may have yet to come as far.
    unfinished: Vec<u64>,
    /// Its dealings with this rank.
    tally: Tally,
    /// Whether it is known to have no more messages on their way.
    is_silent: bool,
}

impl Leavers {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn is_released(&self, rank: Rank) -> bool {
        self.all.contains_key(&rank) && !self.held.contains(&rank)
    }

    /// Takes a farewell. Fails if this rank has begun a call that the leaver will never make.
    pub fn add(&mut self, rank: Rank, farewell: &Farewell, executor: &Executor) -> Result<()> {
        let calls: BTreeMap<_, _> = farewell.calls.iter().map(|calls| (calls.team, calls.count)).collect();
        let tally = farewell.tallies.iter().find(|(peer, _)| *peer == executor.rank).map(|&(_, tally)| tally);
        let unfinished = calls.keys().copied().collect();
        let leaver = Leaver { rank, calls, unfinished, tally: tally.unwrap_or_default(), is_silent: false };
        let checked = executor.ledger.teams().try_for_each(|team| leaver.check(team, executor));
        let checked = checked.and_then(|()| leaver.check_sends(executor));
        self.held.push(rank);
        self.all.insert(rank, leaver);
        checked
    }

    /// Fails if the collective or the send that has just begun in this team needs a leaver.
    pub fn check(&self, team: &Team, executor: &Executor) -> Result<()> {
        self.all
            .values()
            .try_for_each(|leaver| leaver.check(team, executor).and(leaver.check_sends(executor)))
    }

    /// Returns the leavers that are no longer needed, and whether the last message of any has now been offered.
    pub fn review(&mut self, executor: &Executor) -> (Vec<Rank>, bool) {
        let mut has_fallen_silent = false;
        let released = self.held.extract_if(.., |rank| {
            let Some(leaver) = self.all.get_mut(rank) else { return true };
            if !leaver.is_silent && executor.peer(*rank).offers_received == leaver.tally.messages_sent {
                leaver.is_silent = true;
                has_fallen_silent = true;
            }
            leaver.is_level(executor)
        });
        (released.collect(), has_fallen_silent)
    }

    /// The receives that wait for a message which only silent leavers could have sent, each with its error. Looks at
    /// one call, or at all.
    pub fn stranded_receives(&self, id: Option<CallId>, executor: &Executor) -> Vec<(Key, Error)> {
        let (me, mut stranded) = (executor.rank, Vec::new());
        let is_silent = |rank| self.all.get(&rank).is_some_and(|leaver| leaver.is_silent);
        let [first, last] = [0, u64::MAX].map(|bound| Key::Posted(id.unwrap_or(CallId(bound))));
        for call in executor.calls_in(first..=last) {
            let Some(Hold::Unmatched(address)) = &call.hold else { continue };
            let senders = address.from.as_ref().map_or(call.team.members(), std::slice::from_ref);
            let mut senders = senders.iter().copied().filter(|&rank| rank != me);
            if senders.clone().all(is_silent)
                && let Some(rank) = senders.next()
            {
                let hint = executor.passed_over(call).map(|hint| format!("; {hint}")).unwrap_or_default();
                let detail = format!("while rank {me} waited to receive {}{hint}", call.plan.signature);
                stranded.push((call.progress.key, Error::ClosedEarly { rank, detail }));
            }
        }
        stranded
    }
}

impl Leaver {
    fn check(&self, team: &Team, executor: &Executor) -> Result<()> {
        let next = self.calls.get(&team.id).map_or(1, |count| count.saturating_add(1));
        let is_member = team.id == Team::WHOLE || team.members.contains(&self.rank);
        let me = executor.rank;
        let detail = match is_member.then(|| executor.answer(team.id, next)).flatten() {
            None => return Ok(()),
            Some((_, Answer::Made(signature))) => {
                format!("before call {next}, in which rank {me} called {signature}")
            }
            Some(_) => format!("before call {next}, which rank {me} made"),
        };
        Err(Error::ClosedEarly { rank: self.rank, detail })
    }

    fn check_sends(&self, executor: &Executor) -> Result<()> {
        if executor.peer(self.rank).tally.messages_sent <= self.tally.messages_received {
            return Ok(());
        }
        let detail = format!("without receiving a message from rank {}", executor.rank);
        Err(Error::ClosedEarly { rank: self.rank, detail })
    }

    /// Whether this rank has finished all that the leaver took part in.
    fn is_level(&mut self, executor: &Executor) -> bool {
        let is_finished = |team: &mut u64| executor.has_finished(*team, self.calls[team]);
        while self.unfinished.pop_if(is_finished).is_some() {}
        let ours = executor.peer(self.rank);
        let [first, last] = [0, u64::MAX].map(|number| Key::Received { from: self.rank, number });
        self.unfinished.is_empty()
            && ours.tally.messages_received == self.tally.messages_sent
            && ours.data_frames_received == self.tally.data_frames_sent
            && executor.calls_in(first..=last).next().is_none()
    }
}
