//! An epoch's links to the other ranks, for whichever thread runs the node. Nothing here blocks.

use std::io;
use std::ops::Range;

use mio::{Events, Registry, Token};
use smallvec::SmallVec;
use webccl_core::{Node, Rank, Turn};

use super::transport::{Inbox, Link, ReceiveHalf, SendHalf};

/// How many times a spin peeks at the links, which takes a few microseconds.
const SPINS: usize = 1000;

/// The token of the progress thread's own waker. A link's token is one more than its index in [`Receivers`].
pub const WAKER: Token = Token(0);

/// The halves are kept apart, so that the node can use all senders while one receiver lends it a frame.
pub struct LinkTable {
    pub senders: Senders,
    pub receivers: Receivers,
}

impl LinkTable {
    pub fn new(registry: Registry) -> Self {
        Self { senders: Senders::default(), receivers: Receivers { registry, links: Vec::new(), watched: 0 } }
    }

    pub fn open(&mut self, node: &mut Node, peer: Rank, Link { kind, mut sender, receiver }: Link) {
        let Sender::Unopened(frames) = self.senders.get(peer) else {
            return node.link_lost(peer, "it opened a second link".into());
        };
        frames.iter().for_each(|(header, payload)| sender.send(header, payload));
        self.senders.by_rank[peer] = Sender::Open(sender);
        self.senders.open.push(peer);
        self.receivers.links.push(Receiver { peer, half: Some(receiver), may_have_wakeups: false });
        node.linked(peer, kind);
    }

    pub fn close_all(&mut self) {
        self.senders = Senders::default();
        self.receivers.links.clear();
        self.receivers.watched = 0;
    }

    /// Asks the peers to wake the progress thread. It must take one more turn between this and sleeping.
    pub fn request_wakeups(&mut self) {
        self.receivers.halves().for_each(|half| half.request_wakeup());
        self.senders.for_each(|half| half.request_wakeup());
    }

    /// Gives back the memory of past large frames.
    pub fn shrink(&mut self) {
        self.receivers.halves().for_each(|half| half.shrink());
        self.senders.for_each(|half| half.shrink());
    }
}

#[derive(Default)]
pub struct Senders {
    by_rank: Vec<Sender>,
    /// The ranks whose links have been opened.
    open: Vec<Rank>,
    /// Whether a flush between two calls of [`Senders::flush`] has moved. Another call may wait for the room it made.
    has_moved: bool,
}

enum Sender {
    /// With the headers and payloads that wait for the link to open.
    Unopened(Vec<(Vec<u8>, Vec<u8>)>),
    Open(Box<dyn SendHalf>),
    Lost,
}

impl Senders {
    fn get(&mut self, peer: Rank) -> &mut Sender {
        if peer >= self.by_rank.len() {
            self.by_rank.resize_with(peer + 1, || Sender::Unopened(Vec::new()));
        }
        &mut self.by_rank[peer]
    }

    fn for_each(&mut self, mut work: impl FnMut(&mut dyn SendHalf)) {
        for &peer in &self.open {
            if let Sender::Open(half) = &mut self.by_rank[peer] {
                work(&mut **half);
            }
        }
    }

    /// Writes what has been gathered or held up, and says whether any of it went.
    pub fn flush(&mut self) -> bool {
        let mut moved = self.has_moved;
        self.has_moved = false;
        self.for_each(|half| moved |= half.flush());
        moved
    }
}

impl webccl_core::Links for Senders {
    fn has_room(&mut self, to: Rank, len: usize) -> bool {
        let Sender::Open(half) = self.get(to) else { return false };
        half.has_room(len)
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        match self.get(to) {
            Sender::Unopened(frames) => frames.push((header.to_vec(), payload.to_vec())),
            Sender::Open(half) => half.send(header, payload),
            Sender::Lost => {}
        }
    }

    fn is_drained(&mut self, to: Rank) -> bool {
        match self.get(to) {
            Sender::Unopened(frames) => frames.is_empty(),
            Sender::Open(half) => {
                let (moved, is_drained) = (half.flush(), half.is_drained());
                self.has_moved |= moved;
                is_drained
            }
            // Its peer may have left with all that it needed.
            Sender::Lost => true,
        }
    }
}

pub struct Receivers {
    registry: Registry,
    /// In the order in which they were opened.
    links: Vec<Receiver>,
    /// How many of them, from the first on, the progress thread's poll reports on.
    watched: usize,
}

struct Receiver {
    peer: Rank,
    /// `None` once the link is lost.
    half: Option<Box<dyn ReceiveHalf>>,
    /// Whether a look for wake-ups is worth a system call. A rank may have hundreds of links.
    may_have_wakeups: bool,
}

impl Receivers {
    fn halves(&mut self) -> impl Iterator<Item = &mut Box<dyn ReceiveHalf>> {
        self.links.iter_mut().filter_map(|link| link.half.as_mut())
    }

    /// Gives the node the next frame of each link that a call waits on, and says whether anything came. The progress
    /// thread is thorough: it reads all links, and takes their wake-ups.
    pub fn receive(&mut self, node: &mut Node, turn: &mut Turn<Senders>, is_thorough: bool) -> bool {
        let mut has_come = false;
        for link in &mut self.links {
            if !is_thorough && !node.awaits(link.peer) {
                continue;
            }
            match link.receive(&mut Delivery { node, turn, from: link.peer }, is_thorough) {
                Ok(any) => has_come |= any,
                Err(cause) => {
                    link.half = None;
                    *turn.links.get(link.peer) = Sender::Lost;
                    node.link_lost(link.peer, cause);
                }
            }
        }
        has_come
    }

    /// Waits a moment for a frame, far more cheaply than turns would, if all links that the node awaits allow that.
    pub fn spin(&self, node: &Node) {
        let mut awaited = SmallVec::<[_; 4]>::new();
        for link in self.links.iter().filter(|link| node.awaits(link.peer)) {
            match link.half.as_deref() {
                Some(half) if half.peek() == Some(false) => awaited.push(half),
                _ => return,
            }
        }
        awaited.iter().cycle().take(SPINS).any(|half| half.peek() == Some(true));
    }

    /// Has the progress thread's poll report on all links. After an error, that thread must not rely on its poll.
    pub fn watch(&mut self) -> io::Result<()> {
        while let Some(link) = self.links.get_mut(self.watched) {
            if let Some(half) = &mut link.half {
                let result = half.watch(&self.registry, Token(self.watched + 1), true);
                link.may_have_wakeups |= result.is_err();
                result?;
            }
            self.watched += 1;
        }
        Ok(())
    }

    /// Ends that, since being watched slows every packet a little.
    pub fn unwatch(&mut self) -> io::Result<()> {
        while self.watched > 0 {
            if let Some(half) = &mut self.links[self.watched - 1].half {
                half.watch(&self.registry, Token(self.watched), false)?;
            }
            self.watched -= 1;
        }
        Ok(())
    }

    /// Takes what the poll has reported.
    pub fn mark_ready(&mut self, events: &Events) {
        for event in events.iter().filter(|event| event.token() != WAKER) {
            if let Some(link) = self.links.get_mut(event.token().0 - 1) {
                link.may_have_wakeups = true;
            }
        }
    }
}

impl Receiver {
    fn receive(&mut self, inbox: &mut dyn Inbox, is_thorough: bool) -> Result<bool, String> {
        let Some(half) = &mut self.half else { return Ok(false) };
        let has_come = half.receive(inbox)?;
        if has_come || !is_thorough || !self.may_have_wakeups {
            return Ok(has_come);
        }
        // A wake-up counts as something that came: it has used up this end's request, which must be made again.
        self.may_have_wakeups = half.take_wakeups()?;
        Ok(self.may_have_wakeups)
    }
}

/// Takes one peer's frames to the node.
struct Delivery<'a, 't> {
    node: &'a mut Node,
    turn: &'a mut Turn<'t, Senders>,
    from: Rank,
}

impl Inbox for Delivery<'_, '_> {
    fn receive(&mut self, frame: &[u8]) {
        self.node.receive(self.from, frame, self.turn);
    }

    fn read_into(&mut self, header: &[u8], missing: Range<usize>, read: &mut dyn FnMut(&mut [u8])) {
        self.node.read_into(self.from, header, missing, self.turn, read);
    }

    fn receive_in_place(&mut self, header: &[u8], placed: usize, rest: &[u8]) {
        self.node.receive_in_place(self.from, header, placed, rest, self.turn);
    }
}
