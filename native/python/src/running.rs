//! Background calls, which any number of threads can poll.

use std::future::poll_fn;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use webccl::{Pending, Result, Stats};

use crate::arrays::Arrays;
use crate::waiting::within;

/// Its lock can be held for milliseconds, so poll it without the GIL.
pub struct Running {
    state: Mutex<State>,
    watchers: Arc<Watchers>,
    /// The threads that are blocked until it ends.
    blocked: AtomicUsize,
}

enum State {
    Pending(Pending<Arrays>),
    /// The arrays have been let go.
    Ended(Result<Stats>),
}

/// A call has room for one waker, which stands for all these.
#[derive(Default)]
struct Watchers(Mutex<Vec<Waker>>);

impl Wake for Watchers {
    fn wake(self: Arc<Self>) {
        let wakers = take(&mut *self.0.lock());
        wakers.into_iter().for_each(Waker::wake);
    }
}

#[derive(Clone, Copy)]
pub enum Effort {
    /// Only looks. The call proceeds on webccl's thread.
    Idle,
    /// For a thread that is blocked until the call ends. It runs the call, which webccl then counts as awaited.
    Urgent,
}

impl Running {
    pub fn new(pending: Pending<Arrays>) -> Self {
        Self { state: State::Pending(pending).into(), watchers: Arc::default(), blocked: 0.into() }
    }

    /// Waits for the call's end, and gives `None` if the time is up before.
    pub async fn end(&self, timeout: Duration, effort: Effort) -> Option<Result<Stats>> {
        let _blocked = matches!(effort, Effort::Urgent).then(|| Blocked::on(self));
        within(timeout, poll_fn(|context| self.poll(effort, context.waker()))).await
    }

    fn poll(&self, effort: Effort, waker: &Waker) -> Poll<Result<Stats>> {
        let mut wakers = self.watchers.0.lock();
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        drop(wakers);
        self.advance(effort)
    }

    /// How the call has ended, if it has.
    pub fn outcome(&self) -> Option<Result<Stats>> {
        if let Poll::Ready(result) = self.advance(Effort::Idle) { Some(result) } else { None }
    }

    pub fn time_out(&self, after: Duration) {
        if let State::Pending(pending) = &*self.state.lock() {
            pending.time_out(after);
        }
    }

    fn advance(&self, effort: Effort) -> Poll<Result<Stats>> {
        let mut state = self.state.lock();
        let pending = match &mut *state {
            State::Pending(pending) => pending,
            State::Ended(result) => return Poll::Ready(result.clone()),
        };
        let waker = Waker::from(self.watchers.clone());
        let context = &mut Context::from_waker(&waker);
        let ended = ready!(match effort {
            // webccl would take an idle poll to mean that nobody is blocked.
            Effort::Idle if self.blocked.load(Relaxed) > 0 => Poll::Pending,
            Effort::Idle => pending.poll_idle(context),
            Effort::Urgent => pending.poll_unpin(context),
        });
        let result = ended.map(|(_, stats)| stats).map_err(Into::into);
        *state = State::Ended(result.clone());
        waker.wake();
        Poll::Ready(result)
    }
}

struct Blocked<'a>(&'a Running);

impl<'a> Blocked<'a> {
    fn on(call: &'a Running) -> Self {
        call.blocked.fetch_add(1, Relaxed);
        Self(call)
    }
}

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        self.0.blocked.fetch_sub(1, Relaxed);
        // This tells webccl, and catches up on the idle polls that were skipped.
        self.0.outcome();
    }
}

/// Keeps calls until they end, since dropping one would fail the group. Only calls that have been woken are
/// polled, so the cost does not grow with those that wait.
#[derive(Default)]
pub struct InFlight(Mutex<FuturesUnordered<BoxFuture<'static, ()>>>);

impl InFlight {
    pub fn add(&self, call: Arc<Running>) {
        self.0
            .lock()
            .push(poll_fn(move |context| call.poll(Effort::Idle, context.waker()).map(drop)).boxed());
    }

    /// Lets go of the calls that have ended, and of their arrays. It is ready when no call is left.
    pub fn poll_empty(&self, context: &mut Context) -> Poll<()> {
        let mut calls = self.0.lock();
        while !calls.is_empty() {
            ready!(calls.poll_next_unpin(context));
        }
        Poll::Ready(())
    }
}
