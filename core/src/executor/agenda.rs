//! Which calls a turn runs. A call that cannot move is left alone until what it waits for has come, so a turn
//! costs no more for the thousands of calls that may be in flight.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use super::call::ActiveCall;
use super::progress::Stall;
use crate::CallId;
use crate::wire::Key;

/// Calls that one turn takes from each line. All of a long line would only stall again behind the first few.
const BATCH: usize = 16;

#[derive(Default)]
pub struct Agenda {
    /// The calls that may be able to move.
    pub ready: VecDeque<(CallId, Key)>,
    /// A line for each need, with the call that needs the fewest bytes first.
    stalled: BTreeMap<(Stall, CallId), Key>,
    /// Calls that could move if their borrowed buffers were at hand.
    pub unlent: BTreeMap<CallId, Key>,
    /// Those of them whose callers have yet to be woken.
    pub to_wake: Vec<CallId>,
}

impl Agenda {
    /// Has the next turn run a call.
    #[inline]
    pub fn wake(&mut self, call: &mut ActiveCall) {
        if !std::mem::replace(&mut call.is_ready, true) {
            self.ready.push_back((call.progress.id, call.progress.key));
        }
    }

    /// Takes a call off the agenda, just before it runs.
    #[inline]
    pub fn remove(&mut self, call: &mut ActiveCall) {
        let id = call.progress.id;
        call.is_ready = false;
        call.progress.stalls.clear();
        while let Some(stall) = call.lines.pop() {
            self.stalled.remove(&(stall, id));
        }
        if !self.unlent.is_empty() {
            self.unlent.remove(&id);
        }
    }

    /// Puts a call in line for whatever stopped it in its last run.
    pub fn stall(&mut self, call: &mut ActiveCall) {
        for stall in call.progress.stalls.drain(..) {
            if self.stalled.insert((stall, call.progress.id), call.progress.key).is_none() {
                call.lines.push(stall);
            }
        }
    }

    /// Whether any call waits for a need or for its buffers.
    #[inline]
    pub fn has_stalled(&self) -> bool {
        !self.stalled.is_empty() || !self.unlent.is_empty()
    }

    /// The calls at the front of each line whose need is met.
    pub fn unstall(&mut self, mut is_met: impl FnMut(Stall) -> bool) -> Vec<Key> {
        let (mut keys, mut start) = (Vec::new(), Bound::Unbounded);
        while let Some((&((need, _), _), _)) = self.stalled.range((start, Bound::Unbounded)).next() {
            let last = ((need, usize::MAX), CallId(u64::MAX));
            let line = self.stalled.range((start, Bound::Included(last)));
            keys.extend(line.take(BATCH).take_while(|((stall, _), _)| is_met(*stall)).map(|(_, &key)| key));
            start = Bound::Excluded(last);
        }
        keys
    }
}
