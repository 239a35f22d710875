//! What a node needs of whatever runs it.

use std::pin::Pin;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::memory::Buffers;
use crate::{CallId, Error, Node, Outcome};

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
