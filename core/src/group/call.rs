//! The two forms of a call: one borrows its buffers, the other owns them and runs in the background.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::algorithms::Algorithm;
use crate::arithmetic::Wire;
use crate::memory::Buffers;
use crate::{CallId, Driver, Error, Outcome, Request, Result, Stats, Team};

const BEGUN: &str = "the call has begun already";

/// A call that begins when it is first polled, or when it is [started](Call::start).
///
/// Ranks must begin a group's collectives in the same order. Dropping a call between its beginning and
/// its end fails the group.
///
/// ```
/// use std::time::Duration;
/// use webccl::{Group, Op, Wire};
///
/// # pollster::block_on(async {
/// let group = Group::from_env().await?;
/// let mut gradient = vec![0.5_f32; 1000];
/// let call = group.all_reduce(&mut gradient, Op::Avg).wire(Wire::Bf16).deadline(Duration::from_secs(60));
/// let stats = call.await?;
/// println!("{} sent {} bytes", stats.algorithm, stats.bytes_sent);
/// group.close().await
/// # }).unwrap();
/// ```
#[must_use = "a call does nothing until it is awaited or started"]
pub struct Call<'g, B> {
    guard: AbandonOnDrop<&'g Arc<dyn Driver>>,
    team: &'g Arc<Team>,
    /// Taken when the call begins.
    request: Option<Request>,
    buffers: B,
}

/// Tells the node when a call is dropped before its end.
struct AbandonOnDrop<D: AsRef<dyn Driver>> {
    driver: D,
    id: Option<CallId>,
}

impl<D: AsRef<dyn Driver>> Drop for AbandonOnDrop<D> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.driver.as_ref().update(|node| node.abandon(id));
        }
    }
}

impl<'g, B: Buffers> Call<'g, B> {
    pub(crate) fn new(
        driver: &'g Arc<dyn Driver>,
        team: &'g Arc<Team>,
        request: Request,
        buffers: B,
    ) -> Self {
        Self { guard: AbandonOnDrop { driver, id: None }, team, request: Some(request), buffers }
    }

    fn request(&mut self) -> &mut Request {
        self.request.as_mut().expect(BEGUN)
    }

    /// Uses this algorithm. All ranks must name the same.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.request().algorithm = Some(algorithm);
        self
    }

    /// Uses this many rings, from 1 to 16, if the algorithm is `ring`. All ranks must name the same.
    pub fn channels(mut self, channels: u8) -> Self {
        self.request().channels = Some(channels);
        self
    }

    /// Compresses the elements on their way, which loses precision. All ranks must name the same.
    pub fn wire(mut self, wire: Wire) -> Self {
        self.request().wire = wire;
        self
    }

    /// Fails the group if the call has not ended this long after it began, with an error that names the
    /// ranks it waited for. That comes up to 2 s later.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.request().deadline = Some(deadline);
        self
    }

    /// Begins the call now and lets it proceed in the background. Awaiting it gives the buffers back.
    pub fn start(self) -> Pending<B>
    where
        B: 'static,
    {
        let Self { guard, team, request, buffers } = self;
        let (driver, request) = (guard.driver.clone(), request.expect(BEGUN));
        let id = driver.update(|node| node.begin_owned(team, &request, Box::new(buffers)));
        Pending { guard: AbandonOnDrop { driver, id: Some(id) }, buffers: PhantomData }
    }
}

/// The buffers are never pinned.
impl<B> Unpin for Call<'_, B> {}

impl<B: Buffers> Future for Call<'_, B> {
    type Output = Result<Stats>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let Self { guard, team, request, buffers } = &mut *self;
        if let Some(request) = request.take() {
            guard.id = Some(guard.driver.with_node(|node| node.begin(team, &request, buffers)));
        }
        let id = guard.id.expect("a call is not polled after its end");
        let outcome = ready!(guard.driver.poll_call(id, Some(buffers), context.waker()));
        guard.id = None;
        Poll::Ready(outcome.result)
    }
}

/// A call that proceeds in the background. Dropping it before the call has ended fails the group.
///
/// ```
/// use webccl::{Group, Op};
///
/// # pollster::block_on(async {
/// let group = Group::from_env().await?;
/// let pending = group.all_reduce(vec![1.0_f32; 1000], Op::Sum).start();
/// // Compute something else here. The call owns the vector meanwhile.
/// let (sums, _stats) = pending.await?;
/// assert_eq!(sums[0], group.size() as f32);
/// group.close().await
/// # }).unwrap();
/// ```
#[must_use = "dropping an unfinished call fails the group"]
pub struct Pending<B> {
    guard: AbandonOnDrop<Arc<dyn Driver>>,
    buffers: PhantomData<fn() -> B>,
}

impl<B: Buffers + 'static> Future for Pending<B> {
    type Output = Result<(B, Stats), Failed<B>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let id = self.guard.id.expect("a call is not polled after its end");
        let outcome = ready!(self.guard.driver.poll_call(id, None, context.waker()));
        self.end(outcome)
    }
}

impl<B: Buffers + 'static> Pending<B> {
    /// Polls the call, but does none of its work on this thread, and does not count the caller as blocked on it.
    pub fn poll_idle(&mut self, context: &mut Context) -> Poll<<Self as Future>::Output> {
        let id = self.guard.id.expect("a call is not polled after its end");
        let outcome = ready!(self.guard.driver.with_node(|node| node.poll_idle(id, context.waker())));
        self.end(outcome)
    }

    /// Fails the group as if the call had just missed a deadline of `after`. It is for a caller that counts
    /// the time in its own way, such as from when it begins to wait.
    pub fn time_out(&self, after: Duration) {
        if let Some(id) = self.guard.id {
            self.guard.driver.update(|node| node.time_out(id, after));
        }
    }

    fn end(&mut self, outcome: Outcome) -> Poll<<Self as Future>::Output> {
        self.guard.id = None;
        let buffers = outcome.buffers.and_then(|buffers| (buffers as Box<dyn Any>).downcast().ok());
        let buffers = *buffers.expect("a call returns the buffers that it was given");
        Poll::Ready(match outcome.result {
            Ok(stats) => Ok((buffers, stats)),
            Err(error) => Err(Failed { error, buffers }),
        })
    }
}

/// A background call's error, with its buffers. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct Failed<B> {
    /// Why the call failed.
    pub error: Error,
    /// Inputs are as they were. Outputs are unspecified, unless the call was refused.
    pub buffers: B,
}

impl<B> From<Failed<B>> for Error {
    fn from(failed: Failed<B>) -> Self {
        failed.error
    }
}

impl<B> fmt::Debug for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> fmt::Display for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for Failed<B> {}
