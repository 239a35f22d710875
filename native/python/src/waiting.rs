//! Waiting for a future without the GIL, while Ctrl-C can still end the wait.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures::FutureExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use webccl::Error;

use crate::error::raise;

/// How often Python's signal handlers get to run.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// How long a rank that has given up stays to tell the others.
pub const LEAVE_TIMEOUT: Duration = Duration::from_millis(300);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
}

pub fn duration(seconds: f64) -> PyResult<Duration> {
    if seconds >= 0.0 {
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    } else {
        Err(PyValueError::new_err(format!("{seconds} is not a number of seconds")))
    }
}

/// Waits for `future`, or until a signal handler raises.
pub fn wait<F: Future<Output: Send> + Send>(py: Python, mut future: Pin<&mut F>) -> PyResult<F::Output> {
    loop {
        if let Poll::Ready(output) = py.detach(|| poll_for(future.as_mut(), SIGNAL_CHECK)) {
            return Ok(output);
        }
        py.check_signals()?;
    }
}

/// Makes `future` give `None` when `timeout` has run out. [`wait`] polls it often enough to need no timer.
pub fn within<F: Future + Unpin>(
    timeout: Duration,
    mut future: F,
) -> impl Future<Output = Option<F::Output>> {
    let start = Instant::now();
    poll_fn(move |context| match future.poll_unpin(context) {
        Poll::Pending if start.elapsed() >= timeout => Poll::Ready(None),
        poll => poll.map(Some),
    })
}

/// [`wait`] for a rank to join. One that gives up leaves on another thread, as that can block.
pub fn wait_to_join<T: Send>(
    py: Python,
    timeout: Duration,
    joining: impl Future<Output = webccl::Result<T>> + Send + 'static,
) -> PyResult<T> {
    let mut joining = Box::pin(joining);
    let error = match wait(py, pin!(within(timeout, joining.as_mut()))) {
        Ok(Some(joined)) => return joined.map_err(|error| raise(py, error)),
        Ok(None) => raise(py, Error::Setup(format!("the group has not formed after {timeout:?}"))),
        Err(interrupt) => interrupt,
    };
    let (leaving, left) = mpsc::channel::<()>();
    thread::spawn(move || drop((joining, leaving)));
    py.detach(move || left.recv_timeout(LEAVE_TIMEOUT).ok());
    Err(error)
}

fn poll_for<F: Future>(mut future: Pin<&mut F>, duration: Duration) -> Poll<F::Output> {
    let start = Instant::now();
    WAKER.with(|waker| {
        loop {
            let poll = future.as_mut().poll(&mut Context::from_waker(waker));
            match duration.checked_sub(start.elapsed()) {
                Some(left) if poll.is_pending() => thread::park_timeout(left),
                _ => return poll,
            }
        }
    })
}
