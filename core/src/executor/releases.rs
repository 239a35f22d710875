//! How a rank learns that a held call's memory has become free. The call that used it may have been another
//! group's, and may have ended on any thread.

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
    keys: Mutex<Vec<Key>>,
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
        self.inbox.keys.lock().unwrap_or_else(PoisonError::into_inner).push(self.key);
        self.inbox.has_keys.store(true, Ordering::Release);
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

    /// The calls that have been released since the last time.
    pub fn take(&self) -> Vec<Key> {
        let Inbox { keys, has_keys } = &*self.inbox;
        if !has_keys.load(Ordering::Relaxed) || !has_keys.swap(false, Ordering::Acquire) {
            return Vec::new();
        }
        std::mem::take(&mut keys.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
