//! What a rank's handles share, from joining to closing.

use std::mem::{ManuallyDrop, take};
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use pyo3::prelude::*;
use webccl::{Error, Group};

use crate::error::raise;
use crate::waiting::{FAREWELL, wait, within};
use crate::work::Running;

/// How long closing waits for the background receives.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Session {
    /// Background calls whose handles are gone. Dropping them would fail the group.
    orphans: Mutex<Vec<Running>>,
    /// Background receives, whose messages may never come.
    receives: Mutex<Vec<Running>>,
    has_raised: AtomicBool,
    has_given_up: AtomicBool,
}

impl Session {
    pub fn raise(&self, py: Python, error: Error) -> PyErr {
        self.has_raised.fetch_or(!matches!(error, Error::Refused(_)), Relaxed);
        raise(py, error)
    }

    /// The rank is in a working group again.
    pub fn resume(&self) {
        self.has_raised.store(false, Relaxed);
        self.has_given_up.store(false, Relaxed);
    }

    pub fn abort(&self, group: &Group, cause: &str) {
        self.has_given_up.store(true, Relaxed);
        group.abort(cause);
    }

    /// Waits for a call of `group`, and ends the group if that is interrupted.
    pub fn wait<T: Send>(
        &self,
        py: Python,
        group: &Group,
        call: impl Future<Output = webccl::Result<T>> + Send,
    ) -> PyResult<T> {
        let call = pin!(call);
        let ended = wait(py, call).inspect_err(|interrupt| {
            let name = interrupt.get_type(py).name().map(|name| name.to_string()).unwrap_or_default();
            self.abort(group, &format!("it was interrupted ({name})"));
        })?;
        ended.map_err(|error| self.raise(py, error))
    }

    /// Leaves, and raises a failure that no call has raised.
    pub fn close(&self, py: Python, group: &Group) -> PyResult<()> {
        // They are kept until the end, since dropping one would fail the group in other words.
        let receives = take(&mut *self.receives.lock());
        let mut abandoned = None;
        if self.wait(py, group, within(GRACE, join_all(receives.clone())).map(Ok))?.is_none() {
            self.has_given_up.store(true, Relaxed);
            abandoned = Some(group.abort("it closed the group while a receive waited for its message"));
        }
        self.leave(py, group)?;
        abandoned.map_or(Ok(()), |error| Err(self.raise(py, error)))
    }

    fn leave(&self, py: Python, group: &Group) -> PyResult<()> {
        // The last handle to go waits for the end, which must not happen if this wait is cut short.
        let handle = ManuallyDrop::new(group.clone());
        let has_given_up = self.has_given_up.load(Relaxed);
        let is_known = has_given_up || self.has_raised.load(Relaxed);
        let closing =
            within(if has_given_up { FAREWELL } else { Duration::MAX }, group.clone().close().boxed());
        let Some(result) = self.wait(py, group, closing.map(Ok))? else { return Ok(()) };
        drop(ManuallyDrop::into_inner(handle));
        drop(self.take_orphans());
        result.or_else(|error| if is_known { Ok(()) } else { Err(self.raise(py, error)) })
    }

    pub fn note_receive(&self, call: Running) {
        let mut receives = self.receives.lock();
        receives.retain(|call| call.peek().is_none());
        receives.push(call);
    }

    pub fn adopt(&self, call: Running) {
        let mut orphans = self.take_orphans();
        orphans.push(call);
        orphans.retain(|call| call.clone().now_or_never().is_none());
        self.orphans.lock().append(&mut orphans);
    }

    /// Letting go of a call's arrays can run any Python code, so it must not happen under the lock.
    fn take_orphans(&self) -> Vec<Running> {
        take(&mut *self.orphans.lock())
    }
}
