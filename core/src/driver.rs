//! What a node needs of whatever runs it.

use std::pin::Pin;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::memory::Buffers;
use crate::{CallId, Error, Node, Outcome, Rank};

/// A driver's links to the other ranks. Each is an ordered path for frames.
pub trait Links {
    /// Whether the link is open and can take a payload of `len` bytes without its backlog growing.
    fn has_room(&mut self, to: Rank, len: usize) -> bool;
    /// Sends a frame, or keeps it until it can. Only small frames are sent without room.
    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]);
    /// Whether all that was sent has left the process.
    fn is_drained(&mut self, to: Rank) -> bool;
}

/// What a driver provides while a node works.
pub struct Turn<'a, L: Links> {
    /// The links.
    pub links: &'a mut L,
    /// The buffers of the borrowing call that is being polled. No other borrowed buffer is touched.
    pub lent: Option<(CallId, &'a mut dyn Buffers)>,
    /// Woken when a device needs another turn.
    pub waker: &'a Waker,
}

/// Ends when a rank has left, with the group's failure and whether a caller had seen that before.
pub type Closing<'a> = Pin<Box<dyn Future<Output = Option<(Error, bool)>> + Send + 'a>>;

/// Gives a [`Node`] its sockets and its ticks: natively, in a browser or in the simulator.
pub trait Driver: Send + Sync {
    /// Runs `work` once.
    fn visit(&self, work: &mut dyn FnMut(&mut Node));
    /// Gives the node a turn soon.
    fn wake(&self);
    /// Moves a call on, with its buffers if it borrows them.
    fn poll_call(&self, id: CallId, lent: Option<&mut dyn Buffers>, waker: &Waker) -> Poll<Outcome>;
    /// Leaves the group.
    fn close(&self) -> Closing<'_>;
}

impl dyn Driver + '_ {
    /// Runs `work` on the node. The caller sees to any turn that must follow.
    pub fn with_node<T>(&self, work: impl FnOnce(&mut Node) -> T) -> T {
        let (mut work, mut result) = (Some(work), None);
        self.visit(&mut |node| result = work.take().map(|work| work(node)));
        result.expect("a driver runs the work")
    }

    /// Runs `work` on the node, and has the driver give it a turn to act on the change.
    pub fn update<T>(&self, work: impl FnOnce(&mut Node) -> T) -> T {
        let result = self.with_node(work);
        self.wake();
        result
    }

    /// The time on the node's [`Clock`](crate::Clock).
    pub fn now(&self) -> Duration {
        self.with_node(|node| node.now())
    }

    /// Waits until `poll` has something from the node.
    pub async fn until<T>(&self, mut poll: impl FnMut(&mut Node, &Waker) -> Poll<T>) -> T {
        std::future::poll_fn(|context| self.with_node(|node| poll(node, context.waker()))).await
    }
}
