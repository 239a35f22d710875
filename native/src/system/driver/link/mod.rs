//! Non-blocking links to other ranks, for whichever thread holds the node.

mod copy;
mod mapping;
mod pipe;
mod ring;
mod shared;
mod websocket;

use std::io;
use std::mem::take;

use mio::{Events, Interest, Registry, Token};
use smallvec::SmallVec;
use webccl_core::{LinkKind, Node, Rank, Turn};

pub use self::mapping::Mapping;
use self::pipe::Pipe;
use self::shared::Shared;
use self::websocket::WebSocket;
use crate::system::socket::{Connection, Stream};

/// A few microseconds.
const SPINS: usize = 1000;

pub enum Link {
    /// With the frames that wait for it to open.
    Unopened(Vec<Vec<u8>>),
    WebSocket(Box<WebSocket>),
    Shared(Box<Shared>),
    Lost,
}

impl Link {
    /// Takes a connection away from tokio.
    pub fn new(
        Connection { stream, reader, role }: Connection<Stream>,
        mapping: Option<Mapping>,
    ) -> io::Result<Self> {
        Ok(match (Pipe::new(stream)?, mapping) {
            (Pipe::Plain(bell), Some(mapping)) => Self::Shared(Box::new(Shared::new(bell, mapping))),
            (stream, _) => Self::WebSocket(Box::new(WebSocket::new(Connection { stream, reader, role }))),
        })
    }

    fn send(&mut self, header: &[u8], payload: &[u8]) {
        match self {
            Self::Unopened(frames) => frames.push([header, payload].concat()),
            Self::WebSocket(link) => link.send(header, payload),
            Self::Shared(link) => link.send(header, payload),
            Self::Lost => {}
        }
    }

    fn flush(&mut self) -> bool {
        match self {
            Self::WebSocket(link) => link.flush(),
            Self::Shared(link) => link.flush(),
            Self::Unopened(_) | Self::Lost => false,
        }
    }
}

pub struct Links {
    registry: Registry,
    by_rank: Vec<Link>,
    /// The ranks whose links have been opened, and how many of those are watched.
    peers: Vec<Rank>,
    watched: usize,
    /// Room that came while one call was ending may be what another waits for.
    has_flushed: bool,
}

impl Links {
    pub fn new(registry: Registry) -> Self {
        Self { registry, by_rank: Vec::new(), peers: Vec::new(), watched: 0, has_flushed: false }
    }

    pub fn peers(&self) -> &[Rank] {
        &self.peers
    }

    pub fn close_all(&mut self) {
        (self.by_rank, self.peers, self.watched) = Default::default();
    }

    fn link(&mut self, peer: Rank) -> &mut Link {
        if peer >= self.by_rank.len() {
            self.by_rank.resize_with(peer + 1, || Link::Unopened(Vec::new()));
        }
        &mut self.by_rank[peer]
    }

    pub fn open(&mut self, node: &mut Node, peer: Rank, kind: LinkKind, mut link: Link) {
        let Link::Unopened(frames) = self.link(peer) else {
            return node.link_lost(peer, "it opened a second link".into());
        };
        frames.iter().for_each(|frame| link.send(frame, &[]));
        node.linked(peer, kind);
        self.by_rank[peer] = link;
        self.peers.push(peer);
    }

    /// Gives the node a link's next frame, and says whether anything came. Only a thorough read spends a
    /// system call on a link in shared memory.
    pub fn read(node: &mut Node, turn: &mut Turn<Self>, peer: Rank, is_thorough: bool) -> bool {
        // Frames are used where they lie, while the node sends on these same links.
        let result = match turn.links.link(peer) {
            Link::WebSocket(link) => {
                let mut reader = take(&mut link.reader);
                let result = WebSocket::read(&mut reader, node, turn, peer);
                if let Link::WebSocket(link) = turn.links.link(peer) {
                    link.reader = reader;
                }
                result
            }
            Link::Shared(link) if link.has_frames() => {
                let Some(mut incoming) = link.incoming.take() else { return false };
                let result = incoming.read(|frame| node.receive(peer, frame, turn));
                if let Link::Shared(link) = turn.links.link(peer) {
                    link.restore(incoming);
                }
                result
            }
            // A bell has used up this end's request to be woken, so it counts as something that came.
            Link::Shared(link) if is_thorough => {
                link.answer_bell().or_else(|cause| link.has_frames().then_some(true).ok_or(cause))
            }
            Link::Shared(_) | Link::Unopened(_) | Link::Lost => Ok(false),
        };
        result.unwrap_or_else(|cause| {
            *turn.links.link(peer) = Link::Lost;
            node.link_lost(peer, cause);
            false
        })
    }

    /// Has the progress thread's poll report on the links, or not: that slows every packet a little.
    pub fn watch(&mut self, is_wanted: bool) -> io::Result<()> {
        while self.watched != if is_wanted { self.peers.len() } else { 0 } {
            let peer = self.peers[self.watched - usize::from(!is_wanted)];
            match &mut self.by_rank[peer] {
                Link::WebSocket(link) if is_wanted => self.registry.register(
                    link.pipe.socket(),
                    Token(0),
                    Interest::READABLE | Interest::WRITABLE,
                )?,
                Link::WebSocket(link) => self.registry.deregister(link.pipe.socket())?,
                Link::Shared(link) => link.watch(&self.registry, Token(peer + 1))?,
                Link::Unopened(_) | Link::Lost => {}
            }
            self.watched = if is_wanted { self.watched + 1 } else { self.watched - 1 };
        }
        Ok(())
    }

    /// Takes what that poll has reported.
    pub fn note(&mut self, events: &Events) {
        for peer in events.iter().filter_map(|event| event.token().0.checked_sub(1)) {
            if let Some(Link::Shared(link)) = self.by_rank.get_mut(peer) {
                link.may_have_rung = true;
            }
        }
    }

    /// Waits a moment for a frame, far more cheaply than turns would, if all that the node awaits is in memory.
    pub fn spin(&self, node: &Node) {
        let mut awaited = SmallVec::<[_; 4]>::new();
        for &peer in self.peers.iter().filter(|&&peer| node.awaits(peer)) {
            let Link::Shared(link) = &self.by_rank[peer] else { return };
            awaited.push(&**link);
        }
        awaited.iter().cycle().take(SPINS).any(|link| link.has_frames());
    }

    /// Memory wakes nobody by itself. Take one more turn between this and sleeping.
    pub fn ask_to_be_woken(&self) {
        for &peer in &self.peers {
            if let Link::Shared(link) = &self.by_rank[peer] {
                link.ask_to_be_woken();
            }
        }
    }

    /// Writes what has been gathered or held up, and says whether any of it went.
    pub fn flush(&mut self) -> bool {
        self.peers.iter().fold(take(&mut self.has_flushed), |any, &peer| self.by_rank[peer].flush() | any)
    }

    /// Gives back the memory of past large frames.
    pub fn shrink(&mut self) {
        for link in &mut self.by_rank {
            match link {
                Link::WebSocket(link) => link.shrink(),
                Link::Shared(link) => link.shrink(),
                Link::Unopened(_) | Link::Lost => {}
            }
        }
    }
}

impl webccl_core::Links for Links {
    fn has_room(&mut self, to: Rank, len: usize) -> bool {
        match self.link(to) {
            Link::WebSocket(link) => link.has_room(),
            Link::Shared(link) => link.has_room(len),
            Link::Unopened(_) | Link::Lost => false,
        }
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        self.link(to).send(header, payload);
    }

    fn is_drained(&mut self, to: Rank) -> bool {
        self.has_flushed |= self.link(to).flush();
        match self.link(to) {
            Link::Unopened(frames) => frames.is_empty(),
            Link::WebSocket(link) => link.is_drained(),
            Link::Shared(link) => link.is_drained(),
            // Its peer may have left with all that it needed.
            Link::Lost => true,
        }
    }
}
