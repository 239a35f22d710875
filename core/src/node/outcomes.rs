//! Where calls meet their callers. An outcome stays here until it is taken, even if its epoch is over by then.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::executor::Executor;
use crate::{CallId, Outcome};

#[derive(Default)]
pub struct Outcomes {
    calls_begun: u64,
    /// The call that ended last is mostly the next to be taken, and so stays out of the map.
    latest: Option<(CallId, Outcome)>,
    ended: BTreeMap<CallId, Outcome>,
    watchers: BTreeMap<CallId, Watcher>,
}

/// Whoever wants to hear of a call.
struct Watcher {
    waker: Waker,
    /// Whether the caller does nothing else meanwhile, as far as the driver can tell.
    is_blocked: bool,
}

impl Outcomes {
    pub fn next_id(&mut self) -> CallId {
        self.calls_begun += 1;
        CallId(self.calls_begun)
    }

    pub fn insert(&mut self, id: CallId, outcome: Outcome) {
        if let Some((earlier, outcome)) = self.latest.replace((id, outcome)) {
            self.ended.insert(earlier, outcome);
        }
        self.wake(id);
    }

    pub fn take(&mut self, id: CallId) -> Option<Outcome> {
        match self.latest.take_if(|(latest, _)| *latest == id) {
            Some((_, outcome)) => Some(outcome),
            None => self.ended.remove(&id),
        }
    }

    pub fn watch(&mut self, id: CallId, waker: &Waker, is_blocked: bool) {
        self.watchers.insert(id, Watcher { waker: waker.clone(), is_blocked });
    }

    pub fn has_watchers(&self) -> bool {
        !self.watchers.is_empty()
    }

    pub fn is_awaited(&self, id: CallId) -> bool {
        self.watchers.get(&id).is_some_and(|watcher| watcher.is_blocked)
    }

    fn wake(&mut self, id: CallId) {
        if let Some(watcher) = self.watchers.remove(&id) {
            watcher.waker.wake();
        }
    }

    /// Takes the calls that have ended, and wakes the callers of those that need their borrowed buffers.
    #[inline]
    pub fn collect(&mut self, executor: &mut Executor) {
        if !executor.finished.is_empty() {
            executor.finished.drain(..).for_each(|(id, outcome)| self.insert(id, outcome));
        }
        while let Some(id) = executor.next_unlent() {
            self.wake(id);
        }
    }
}
