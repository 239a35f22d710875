//! What a rank's handles share, from joining to closing.

use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};
use std::time::Duration;

use futures::FutureExt;
use pyo3::prelude::*;
use webccl::{Error, Group};
use webccl_core::Node;

use crate::error::raise;
use crate::running::{InFlight, Running};
use crate::waiting::{LEAVE_TIMEOUT, wait, within};

/// How long closing waits for the background receives.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Session {
    /// Background receives, whose messages may never come.
    receives: InFlight,
    other_calls: InFlight,
    follows_torch: AtomicBool,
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

    /// For torch, where a receive whose sender has left fails alone.
    pub fn follow_torch(&self, group: &Group) {
        self.follows_torch.store(true, Relaxed);
        group.driver().with_node(Node::follow_torch);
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
        let call = pin!(call.inspect(|_| self.release_ended()));
        let ended = wait(py, call).inspect_err(|interrupt| {
            let name = interrupt.get_type(py).name().map(|name| name.to_string()).unwrap_or_default();
            self.abort(group, &format!("it was interrupted ({name})"));
        })?;
        ended.map_err(|error| self.raise(py, error))
    }

    /// Begins to leave in good order, and says whether that was over in a moment. [`Session::close`] must follow.
    pub fn begin_close(&self, py: Python, group: &Group) -> PyResult<bool> {
        py.detach(|| group.driver().update(Node::withdraw_receives));
        Ok(self.wait(py, group, within(LEAVE_TIMEOUT, group.clone().close().boxed()).map(Ok))?.is_some())
    }

    /// Leaves, and raises a failure that no call has raised. A receive that is left without a message is one,
    /// except under torch.
    pub fn close(&self, py: Python, group: &Group) -> PyResult<()> {
        let received = within(GRACE, poll_fn(|context| self.receives.poll_empty(context)));
        let mut abandoned = None;
        if self.wait(py, group, received.map(Ok))?.is_none() {
            if self.follows_torch.load(Relaxed) {
                py.detach(|| group.driver().update(Node::withdraw_receives));
            } else {
                self.has_given_up.store(true, Relaxed);
                abandoned = Some(group.abort("it closed the group while a receive waited for its message"));
            }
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
            within(if has_given_up { LEAVE_TIMEOUT } else { Duration::MAX }, group.clone().close().boxed());
        let Some(result) = self.wait(py, group, closing.map(Ok))? else { return Ok(()) };
        drop(ManuallyDrop::into_inner(handle));
        result.or_else(|error| if is_known { Ok(()) } else { Err(self.raise(py, error)) })
    }

    /// Keeps a background call until it has ended, whatever becomes of its handle.
    pub fn keep(&self, call: Arc<Running>, is_receive: bool) {
        if is_receive { &self.receives } else { &self.other_calls }.add(call);
        self.release_ended();
    }

    /// Lets go of the arrays of background calls that have ended. Call it without the GIL.
    pub fn release_ended(&self) {
        for calls in [&self.receives, &self.other_calls] {
            _ = calls.poll_empty(&mut Context::from_waker(Waker::noop()));
        }
    }
}
