//! How a rank learns that a held call's memory has become free. The call that used it may have been another
//! group's, and may have ended on any thread.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

use crate::wire::Key;

pub struct Releases {
    /// Gets the rank a turn.
    pub driver: Waker,
    inbox: Arc<Inbox>,
}

#[derive(Default)]
struct Inbox {
    keys: Mutex<VecDeque<Key>>,
    /// Spares each turn the lock.
    has_keys: AtomicBool,
}

struct Release {
    key: Key,
    inbox: Arc<Inbox>,
    driver: Waker,
}

impl Wake for Release {
    fn wake(self: Arc<Self>) {
        self.inbox.push(self.key);
        self.driver.wake_by_ref();
    }
}

impl Default for Releases {
    fn default() -> Self {
        Self { driver: Waker::noop().clone(), inbox: Arc::default() }
    }
}

impl Releases {
    /// A waker that releases this call.
    pub fn waker(&self, key: Key) -> Waker {
        Arc::new(Release { key, inbox: self.inbox.clone(), driver: self.driver.clone() }).into()
    }

    /// A call that has been released.
    #[inline]
    pub fn next(&self) -> Option<Key> {
        self.inbox.has_keys.load(Ordering::Acquire).then(|| self.inbox.pop())?
    }
}

impl Inbox {
    fn push(&self, key: Key) {
        let mut keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        keys.push_back(key);
        self.has_keys.store(true, Ordering::Release);
    }

    fn pop(&self) -> Option<Key> {
        let mut keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        self.has_keys.store(keys.len() > 1, Ordering::Release);
        keys.pop_front()
    }
}
