//! Keeps a call from starting before its turn. A held call has its number and counts as begun, but opens no
//! segment, and so touches no buffer.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

use super::admission::Class;
use super::mailbox::Address;
use super::{Call, Executor};
use crate::memory::{Buffers, Usage};
use crate::order::{Claim, Order};
use crate::plan::Plan;
use crate::wire::Key;

/// What a held call waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// An earlier call uses its memory.
    Memory,
    /// It is a barrier, and its team has earlier collectives.
    Earlier,
    /// It is a receive with no message.
    Unmatched(Address),
    /// It is a receive whose message is held at its sender.
    Sender,
}

/// The order in which a rank's calls take part, and how to get the rank a turn when another group's call ends.
#[derive(Clone)]
pub struct Ordering {
    pub order: Arc<Order>,
    pub driver: Waker,
}

impl Default for Ordering {
    fn default() -> Self {
        Self { order: Arc::default(), driver: Waker::noop().clone() }
    }
}

/// Calls whose memory has become free since the last turn. Any thread may add to them.
#[derive(Default)]
pub struct Released {
    keys: Mutex<Vec<Key>>,
    has_any: AtomicBool,
}

struct ReleaseWaker {
    key: Key,
    released: Arc<Released>,
    driver: Waker,
}

impl Wake for ReleaseWaker {
    fn wake(self: Arc<Self>) {
        self.released.keys.lock().unwrap_or_else(PoisonError::into_inner).push(self.key);
        self.released.has_any.store(true, Release);
        self.driver.wake_by_ref();
    }
}

impl Executor {
    /// Gives a call its place among those that share its memory, unless it can share none.
    pub(super) fn claim(
        &self,
        key: Key,
        plan: &Plan,
        mut usage: Usage,
        buffers: &mut dyn Buffers,
    ) -> Result<Option<Claim>, String> {
        if let Some(claim) = buffers.claim() {
            return Ok(Some(claim.copy()));
        }
        buffers.originals(&mut usage.read);
        if usage.is_empty() {
            return Ok(None);
        }
        // Held, it would wait for ever if the peer did the same.
        if matches!(key, Key::Posted(_)) && self.ordering.order.is_offered(&usage.written) {
            return Err(
                "the buffer is still being sent; await that send, or receive into another buffer".into()
            );
        }
        let awaits_receiver = matches!(key, Key::Sent { .. }) && !self.resources.flow.is_eager(plan);
        Ok(Some(self.ordering.order.claim(usage, awaits_receiver)))
    }

    /// Lets a call go on, unless an earlier one uses its memory.
    pub(super) fn proceed(&mut self, call: &mut Call) {
        let (id, key, footprint) = (call.progress.id, call.progress.key, call.plan.footprint);
        let waker = || {
            let (released, driver) = (self.released.clone(), self.ordering.driver.clone());
            Arc::new(ReleaseWaker { key, released, driver }).into()
        };
        call.hold = call.claim.as_ref().is_some_and(|claim| claim.is_held(waker)).then_some(Hold::Memory);
        if call.hold.is_some() {
            return;
        }
        // Messages get in line only now. A held one at the front could keep out the call that it waits for.
        match key {
            Key::Received { .. } => {
                call.allotment = self.admission.enqueue(id, key, Class::MatchedReceive, footprint)
            }
            Key::Sent { .. } if call.plan.message_bytes() <= super::flow::LARGEST_EAGER => {
                call.allotment = self.admission.enqueue(id, key, Class::UnmatchedSend, footprint)
            }
            Key::Sent { .. } | Key::Collective { .. } | Key::Posted(_) => {}
        }
        self.agenda.wake(call);
    }

    /// Ends a call's hold, if it is this one.
    pub(super) fn release(&mut self, key: Key, hold: Hold) {
        if self.calls.get(&key).is_some_and(|call| call.hold == Some(hold))
            && let Some(mut call) = self.calls.remove(&key)
        {
            self.proceed(&mut call);
            self.calls.insert(key, call);
            self.unannounced.extend(matches!(key, Key::Sent { .. }).then_some(key));
        }
    }

    pub(super) fn take_released(&mut self) {
        let Released { keys, has_any } = &*self.released;
        if has_any.load(Acquire) && has_any.swap(false, Acquire) {
            let keys = std::mem::take(&mut *keys.lock().unwrap_or_else(PoisonError::into_inner));
            keys.into_iter().for_each(|key| self.release(key, Hold::Memory));
        }
    }
}
