//! What a driver lends a node while the node works.

use std::task::Waker;

use crate::memory::Buffers;
use crate::{CallId, Rank};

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
