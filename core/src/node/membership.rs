//! A rank's side of the talk with the hub: epochs, votes, surveys, leaving and failure.

use std::mem::{replace, take};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::{Action, Node, Phase};
use crate::executor::Leaver;
use crate::wire::{Answer, Calls, FromHub, ToHub, Welcome};
use crate::{CallId, Error, Result, Team};

impl Node {
    /// Takes a message from the hub. After a welcome, the driver drops the links of the epoch before.
    pub fn hear(&mut self, message: FromHub) {
        self.silent_ticks = 0;
        match message {
            _ if !self.has_hub => {}
            FromHub::Ping { timeout } => self.timeout = Some(timeout),
            FromHub::Time(asked, shown) => self.executor.meter().synchronise(asked, shown),
            FromHub::Welcome(group) if self.phase == Phase::Joining && group.rank < group.entries.len() => {
                self.enter_epoch(group)
            }
            FromHub::Welcome(_) => self.hub_lost("it described a group that makes no sense".into()),
            FromHub::Late { wait, after, ranks } => self.remark(wait, after, &ranks),
            FromHub::Deadlock { after, line } => {
                self.last_line = None;
                self.say(after, &line)
            }
            FromHub::Ended(error) => self.end(error),
            _ if self.phase == Phase::Joining => {}
            FromHub::Summon { .. } if self.failure.is_some() => {}
            FromHub::Summon { peer, route, tried } => {
                self.router.summoned(&self.group, peer, route, tried, &mut self.actions)
            }
            FromHub::Audit { peer, sent, is_answer } => self.audited(peer, sent, is_answer),
            FromHub::Ask { team, number } => {
                if !self.report(team, number, None) {
                    self.asked.insert((team, number));
                    if self.executor.is_in_collective() {
                        let calls = Calls { team, members: Vec::new(), count: number };
                        self.tell(ToHub::Report {
                            calls,
                            answers: vec![(self.rank(), Answer::Behind)],
                            overdue: None,
                        });
                    }
                }
            }
            FromHub::Left { leaver, farewell } if leaver < self.group.entries.len() => {
                self.note_leaver(Leaver::new(leaver, &farewell, self.rank()))
            }
            FromHub::Left { .. } => {}
            FromHub::Released => {
                self.has_hub = false;
                self.wake();
            }
            FromHub::Commit { admits } => {
                self.commit = Some(admits);
                self.wake();
            }
            FromHub::Failed(error) => {
                self.is_epoch_over = true;
                self.fail(error);
                self.wake();
            }
        }
    }

    fn enter_epoch(&mut self, mut group: Welcome) {
        group.cause = group.cause.map(|cause| cause.with_history(&self.executor.history()));
        self.wake();
        let Self { has_hub, timeout, last_call, .. } = *self;
        let ordering = self.executor.ordering.clone();
        let outcomes = take(&mut self.outcomes);
        let meter = self.executor.meter().renewed(&group);
        *self = Self { has_hub, timeout, last_call, outcomes, ..Self::of(group, self.kernels, meter) };
        self.executor.ordering = ordering;
        self.ask_time();
    }

    pub(super) fn ask_time(&mut self) {
        let meter = self.executor.meter();
        meter.is_unanswered = true;
        let now = meter.now();
        self.tell(ToHub::Time(now));
    }

    pub(super) fn send_spans(&mut self) {
        if let Some(spans) = self.executor.meter().take_spans() {
            let (rank, member) = (self.rank(), self.group.entries[self.rank()].member.clone());
            self.tell(ToHub::Trace { rank, member, spans });
            self.ask_time();
        }
    }

    /// The present membership.
    pub fn group(&self) -> &Welcome {
        &self.group
    }

    /// The whole group, once it has formed or formed anew.
    pub fn poll_formed(&mut self, waker: &Waker) -> Poll<Result<(Arc<Team>, Welcome)>> {
        match &self.ending {
            Some(error) if self.phase == Phase::Joining => {
                self.is_failure_known = true;
                Poll::Ready(Err(error.clone()))
            }
            _ if self.phase == Phase::Joining => self.wait(waker),
            _ if self.phase == Phase::Working => Poll::Ready(Ok((self.team.clone(), self.group.clone()))),
            _ => Poll::Ready(Err(Error::Closed)),
        }
    }

    /// Only one caller gets a handle to an epoch, as making it may take calls with the other ranks.
    pub fn claim_epoch(&mut self) -> Result<()> {
        if replace(&mut self.is_claimed, true) { Err(Self::outdated()) } else { Ok(()) }
    }

    /// Gives up the epoch of `team`, and asks for a place in the next. Follow with [`Node::poll_formed`].
    pub fn regroup(&mut self, team: &Team, deadline: Option<Duration>) {
        if self.phase != Phase::Working || team.epoch != self.group.epoch {
            return;
        }
        self.send_spans();
        self.tell(ToHub::Regroup { deadline });
        self.failure.get_or_insert_with(Self::outdated);
        self.fail_local_calls();
        (self.phase, self.is_failure_known) = (Phase::Joining, true);
        if !self.has_hub && self.ending.is_none() {
            self.enter_epoch(Welcome { epoch: self.group.epoch + 1, ..self.group.clone() });
        }
    }

    pub(super) fn outdated() -> Error {
        Error::Refused("the group has formed anew, and this handle is from before".into())
    }

    /// Says that this rank has the result of an all-or-nothing call. Follow with [`Node::poll_vote`].
    pub fn vote(&mut self, is_sync: bool, deadline: Option<Duration>) {
        self.commit = (!self.has_hub && self.failure.is_none()).then_some(false);
        if self.failure.is_none() {
            self.tell(ToHub::Vote { is_sync, deadline });
        }
    }

    /// If all ranks have the result, whether they now admit newcomers. Only the hub's word counts, since
    /// the others may have heard it whatever has happened to this rank meanwhile.
    pub fn poll_vote(&mut self, waker: &Waker) -> Poll<Option<bool>> {
        if self.commit.is_none() && self.has_hub && !self.is_epoch_over {
            return self.wait(waker);
        }
        Poll::Ready(self.commit.take())
    }

    /// Reports a team's newest call, if the hub has asked about it.
    pub(super) fn answer_hub(&mut self, team: u64) {
        while let Some(&(team, number)) = self.asked.range((team, 0)..=(team, u64::MAX)).next()
            && self.report(team, number, None)
        {
            self.asked.remove(&(team, number));
        }
    }

    /// Tells the hub what this rank did as a call, if it has come that far.
    pub(super) fn report(&mut self, team: u64, number: u64, overdue: Option<Duration>) -> bool {
        let Some((calls, answer)) = self.executor.answer(team, number) else { return false };
        self.tell(ToHub::Report { calls, answers: vec![(self.rank(), answer)], overdue });
        true
    }

    fn note_leaver(&mut self, leaver: Leaver) {
        let checked = self.executor.check_calls(&leaver, None);
        self.held.push(leaver.rank);
        self.leavers.insert(leaver.rank, leaver);
        self.fail_if(checked);
        self.review_leavers();
    }

    /// Fails if a call that has just begun needs a rank that has left.
    pub(super) fn check_leavers(&mut self, team: u64, id: CallId) {
        if !self.leavers.is_empty() {
            let checked =
                self.leavers.values().try_for_each(|leaver| self.executor.check_calls(leaver, Some(team)));
            self.fail_if(checked);
            self.check_receives(Some(id));
        }
    }

    fn check_receives(&mut self, id: Option<CallId>) {
        let is_silent = |rank| self.leavers.get(&rank).is_some_and(|leaver| leaver.is_silent);
        for (key, error) in self.executor.stranded_receives(id, is_silent) {
            if !self.may_receives_lapse {
                return self.fail_if(Err(error));
            }
            self.executor.withdraw(key, &error);
        }
        self.hand_out();
    }

    /// From now on, a receive whose sender has left fails alone, and the group goes on.
    pub fn let_receives_lapse(&mut self) {
        self.may_receives_lapse = true;
    }

    /// Ends the receives that have no message with [`Error::Closed`], so that they do not hold up closing.
    pub fn withdraw_receives(&mut self) {
        let keys: Vec<_> = self.executor.calls().map(|call| call.progress.key).collect();
        keys.into_iter().for_each(|key| self.executor.withdraw(key, &Error::Closed));
        self.hand_out();
    }

    fn fail_if(&mut self, checked: Result<()>) {
        if let Err(error) = checked
            && self.is_running()
        {
            self.fail(error);
        }
    }

    /// Releases the leavers that this rank no longer needs, and fails if a receive waits for one in vain.
    pub(super) fn review_leavers(&mut self) {
        if self.held.is_empty() || !self.is_running() {
            return;
        }
        let mut has_fallen_silent = false;
        let released = self.held.extract_if(.., |rank| {
            let Some(leaver) = self.leavers.get_mut(rank) else { return true };
            has_fallen_silent |= self.executor.has_heard_all(leaver) && !replace(&mut leaver.is_silent, true);
            self.executor.is_level_with(leaver)
        });
        let released: Vec<_> = released.collect();
        if has_fallen_silent {
            self.check_receives(None);
        }
        if self.is_running() {
            released.into_iter().for_each(|leaver| self.tell(ToHub::Release { leaver }));
        }
    }

    /// Leaves an elastic group with which this rank is out of step.
    pub fn quit(&mut self, cause: &str) -> Error {
        let error = Error::RankFailed { rank: self.rank(), cause: cause.into() };
        self.actions.push_back(Action::Tell(ToHub::Quit(cause.into())));
        self.end(error.clone());
        error
    }

    /// Leaves an elastic group whose state this rank cannot get. The caller must show the error.
    pub fn drop_out(&mut self, cause: &str) -> Error {
        self.actions.push_back(Action::Tell(ToHub::Quit(cause.into())));
        self.end(Error::Dropped(cause.into()));
        self.is_failure_known = true;
        Error::Dropped(cause.into())
    }

    /// This rank is in the group no more.
    fn end(&mut self, error: Error) {
        self.has_hub = false;
        self.failure.take_if(|_| self.phase == Phase::Joining);
        self.fail(error.clone());
        self.ending.get_or_insert(error);
        self.wake();
    }

    /// The control socket has closed.
    pub fn hub_lost(&mut self, cause: String) {
        if self.has_hub {
            // A launcher goes once its own ranks have left. A rank that is done too can still close cleanly.
            let all_released = !self.leavers.is_empty() && self.held.is_empty();
            self.is_done_without_hub |= self.is_running() && all_released && self.executor.unfinished() == 0;
            self.end(Error::HubLost { inside: self.group.hub_inside, cause });
        }
    }

    /// Starts to leave the group, once the background calls have ended.
    pub fn close(&mut self) {
        if self.phase == Phase::Joining {
            (self.phase, self.has_hub) = (Phase::Leaving, false);
            self.wake();
        } else if self.phase == Phase::Working {
            if self.executor.unfinished() > self.executor.background() {
                self.abort("it closed the group during a call");
                self.fail_local_calls();
                self.is_failure_known = false;
            }
            self.phase = Phase::Closing;
        }
    }

    /// Ready when the links may be closed, with the group's failure and whether the caller has seen it.
    pub fn poll_closed(&mut self, waker: &Waker) -> Poll<Option<(Error, bool)>> {
        if self.phase != Phase::Leaving || (self.has_hub && !self.is_epoch_over) {
            return self.wait(waker);
        }
        let is_others_trouble = |error: &Error| error.is_churn() || matches!(error, Error::Deadline { .. });
        let is_harmless = |error: &Error| {
            self.is_done_without_hub
                || (self.group.min_size.is_some() && self.ending.is_none() && is_others_trouble(error))
        };
        let failure = self.failure.clone().filter(|error| !is_harmless(error));
        Poll::Ready(failure.map(|error| (error, replace(&mut self.is_failure_known, true))))
    }
}
