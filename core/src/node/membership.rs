//! A rank's standing in its group, from joining to leaving, and its connection to the hub.

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::action::Action;
use crate::Error;
use crate::membership::is_overdue;
use crate::wire::ToHub;

/// A rank's life cycle. It goes down this list, but returns from `Working` to `Joining` when the group forms anew.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It waits for the first epoch, or for the next.
    Joining,
    Working,
    /// The caller has closed the group, and background calls are ending.
    Closing,
    /// It has said farewell, and the other ranks are checking that they need no more of it.
    Leaving,
}

pub enum HubConnection {
    /// The rank is a group of one, or the hub has let it go.
    None,
    Open {
        /// How long the hub may be silent, once it has said so, and the ticks for which it has been.
        timeout: Option<Duration>,
        silent_ticks: u32,
    },
    /// The rank is out of the group for good, and cannot join another epoch.
    Ended {
        error: Error,
        /// Whether the rank had finished its work by then, and so can still close without an error.
        was_done: bool,
    },
}

pub struct Membership {
    pub phase: Phase,
    pub hub: HubConnection,
    /// For the driver to carry out.
    pub actions: VecDeque<Action>,
    /// Callers who wait for a word from the hub.
    waiters: Vec<Waker>,
}

impl Membership {
    pub fn alone() -> Self {
        Self {
            phase: Phase::Working,
            hub: HubConnection::None,
            actions: VecDeque::new(),
            waiters: Vec::new(),
        }
    }

    pub fn joining() -> Self {
        Self {
            phase: Phase::Joining,
            hub: HubConnection::Open { timeout: None, silent_ticks: 0 },
            ..Self::alone()
        }
    }

    pub fn has_hub(&self) -> bool {
        matches!(self.hub, HubConnection::Open { .. })
    }

    /// Why the rank is out of the group, if it is.
    pub fn ending(&self) -> Option<&Error> {
        if let HubConnection::Ended { error, .. } = &self.hub { Some(error) } else { None }
    }

    /// How long a rank or the hub may be silent. It is zero until the hub has said.
    pub fn timeout(&self) -> Duration {
        if let HubConnection::Open { timeout: Some(timeout), .. } = self.hub {
            timeout
        } else {
            Duration::ZERO
        }
    }

    /// Sends a message about the present epoch. Between two epochs the hub would take it for the next one's.
    pub fn tell(&mut self, message: ToHub) {
        if self.has_hub() && self.phase != Phase::Joining {
            self.actions.push_back(Action::Tell(message));
        }
    }

    /// Gives up the rank's place, at any phase.
    pub fn quit(&mut self, cause: &str) {
        self.actions.push_back(Action::Tell(ToHub::Quit(cause.into())));
    }

    /// The hub has been heard, and may have named its time-out.
    pub fn note_heartbeat(&mut self, named: Option<Duration>) {
        if let HubConnection::Open { timeout, silent_ticks } = &mut self.hub {
            *timeout = named.or(*timeout);
            *silent_ticks = 0;
        }
    }

    /// Lets a tick pass. Returns the time-out, if the hub has now been silent for that long.
    pub fn tick(&mut self) -> Option<Duration> {
        let HubConnection::Open { timeout, silent_ticks } = &mut self.hub else { return None };
        *silent_ticks = silent_ticks.saturating_add(1);
        timeout.filter(|&timeout| is_overdue(*silent_ticks, timeout))
    }

    /// Has `waker` woken at the next [`Membership::wake`].
    pub fn wait<T>(&mut self, waker: &Waker) -> Poll<T> {
        if !self.waiters.iter().any(|known| known.will_wake(waker)) {
            self.waiters.push(waker.clone());
        }
        Poll::Pending
    }

    pub fn wake(&mut self) {
        self.waiters.drain(..).for_each(Waker::wake);
    }
}
