//! A rank's side of the talk with the hub: joining, links, surveys, leaving and failure.

use std::task::{Poll, Waker};

use super::{Action, Node, Phase};
use crate::wire::{FromHub, ToHub};
use crate::{Error, Rank};

impl Node {
    /// Of two ranks that listen, the higher dials. One that cannot listen always does, and two of those
    /// meet at the hub.
    pub(super) fn link(&mut self, peer: Rank, is_first_to_know: bool) {
        let me = self.rank();
        let (Some(ours), Some(theirs)) = (self.group.addresses.get(me), self.group.addresses.get(peer))
        else {
            return;
        };
        let dials = |from: &Option<String>, to: &Option<String>, is_higher: bool| {
            from.is_none() || (to.is_some() && is_higher)
        };
        let (we_dial, they_dial) = (dials(ours, theirs, me > peer), dials(theirs, ours, peer > me));
        if peer != me && self.dialled.insert(peer) {
            if we_dial {
                self.actions.push_back(Action::Dial { peer, address: theirs.clone() });
            }
            if they_dial && is_first_to_know {
                self.tell(ToHub::Summon { peer });
            }
        }
    }

    /// Takes a message from the hub.
    pub fn hear(&mut self, message: FromHub) {
        self.silent_ticks = 0;
        match message {
            FromHub::Ping { timeout } => self.timeout = Some(timeout),
            FromHub::Welcome(group) => {
                let size = group.addresses.len();
                if self.phase != Phase::Joining || group.rank >= size || group.machines.len() != size {
                    return self.hub_lost("it described a group that makes no sense".into());
                }
                self.enter(Phase::Working);
                *self = Self { has_hub: true, timeout: self.timeout, ..Self::of(group, self.kernels) };
            }
            FromHub::Dial { peer } => self.link(peer, false),
            FromHub::Ask { team, number } => {
                self.asked.push((team, number));
                self.answer_hub();
            }
            FromHub::Late { wait, ranks } => self.remark(wait, &ranks),
            FromHub::Left { leaver, farewell } if leaver < self.group.addresses.len() => {
                self.leavers.insert(leaver, (farewell, false));
                self.review_leavers();
            }
            FromHub::Left { .. } => {}
            FromHub::Released => self.enter(Phase::Over),
            FromHub::Failed(error) => self.end(error),
        }
    }

    pub(super) fn answer_hub(&mut self) {
        for (team, number) in std::mem::take(&mut self.asked) {
            match self.executor.answer(team, number) {
                Some((calls, answer)) => {
                    self.tell(ToHub::Report { calls, answers: vec![(self.rank(), answer)] })
                }
                None => self.asked.push((team, number)),
            }
        }
    }

    /// Releases the leavers that this rank no longer needs, and fails if it needs more of one.
    pub(super) fn review_leavers(&mut self) {
        if self.leavers.is_empty() || !self.is_running() {
            return;
        }
        let mut result =
            self.executor.check_receives(|rank| self.leavers.get(&rank).map(|(farewell, _)| farewell));
        for (&leaver, (farewell, is_released)) in &mut self.leavers {
            match self.executor.is_level_with(leaver, farewell) {
                Ok(true) if !std::mem::replace(is_released, true) => {
                    self.actions.push_back(Action::Tell(ToHub::Release { leaver }))
                }
                Ok(_) => {}
                Err(error) => result = Err(error),
            }
        }
        if let Err(error) = result {
            self.fail(error);
        }
    }

    fn end(&mut self, error: Error) {
        if self.phase != Phase::Over {
            self.has_hub = false;
            self.fail(error);
            self.enter(Phase::Over);
        }
    }

    /// The control socket has closed.
    pub fn hub_lost(&mut self, cause: String) {
        // A launcher goes once its own ranks have left. A rank that is done too can still close cleanly.
        let all_released =
            !self.leavers.is_empty() && self.leavers.values().all(|&(_, is_released)| is_released);
        self.is_done_without_hub |= self.is_running() && all_released && self.executor.unfinished() == 0;
        self.end(Error::HubLost { inside: self.group.hub_inside, cause });
    }

    /// A link has closed, or could not be opened.
    pub fn link_lost(&mut self, peer: Rank, cause: String) {
        if self.phase != Phase::Over
            && self.failure.is_none()
            && !self.leavers.get(&peer).is_some_and(|&(_, is_released)| is_released)
        {
            self.tell(ToHub::LinkLost { peer, cause });
        }
    }

    /// Starts to leave the group, once the background calls have ended.
    pub fn close(&mut self) {
        if self.phase < Phase::Closing {
            if self.executor.unfinished() > self.executor.background() {
                self.abort("it closed the group during a call");
                self.is_failure_known = false;
            }
            self.phase = if self.phase == Phase::Joining { Phase::Over } else { Phase::Closing };
        }
    }

    /// Ready when the links may be closed, with the group's failure and whether the caller has seen it.
    pub fn poll_closed(&mut self, waker: &Waker) -> Poll<Option<(Error, bool)>> {
        if self.phase != Phase::Over {
            return self.wait(waker);
        }
        let failure = self.failure.clone().filter(|_| !self.is_done_without_hub);
        Poll::Ready(failure.map(|error| (error, std::mem::replace(&mut self.is_failure_known, true))))
    }
}
