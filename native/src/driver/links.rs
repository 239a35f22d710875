//! Non-blocking links to other ranks, for whichever thread holds the node.

use std::io::{self, ErrorKind};
use std::mem::take;

use mio::{Interest, Registry, Token};
use webccl_core::wire::MAX_FRAME;
use webccl_core::{Node, Rank, Turn};

use super::pipe::Pipe;
use crate::socket::{Connection, Control, Data, OpCode, Reader, Role, push_header};

/// Payloads below this are gathered, so that a turn's small frames share one system call. Larger ones go
/// straight from where they lie.
const GATHERED: usize = 16 << 10;

/// A link takes no more data while this much waits in it.
const FULL: usize = 64 << 10;

pub struct Links {
    registry: Registry,
    by_rank: Vec<Link>,
    /// The ranks whose links have been opened.
    peers: Vec<Rank>,
}

#[derive(Default)]
struct Link {
    socket: Option<(Pipe, Role)>,
    reader: Reader,
    /// Whether the reader may hold whole frames, which came with the handshake.
    is_fresh: bool,
    is_watched: bool,
    /// Frames sent before the link was open.
    unsent: Vec<Vec<u8>>,
    /// Bytes that the socket has yet to take, from `written` on.
    backlog: Vec<u8>,
    written: usize,
}

impl Links {
    pub fn new(registry: Registry) -> Self {
        Self { registry, by_rank: Vec::new(), peers: Vec::new() }
    }

    pub fn peers(&self) -> &[Rank] {
        &self.peers
    }

    pub fn close_all(&mut self) {
        (self.by_rank, self.peers) = Default::default();
    }

    fn link(&mut self, peer: Rank) -> &mut Link {
        if peer >= self.by_rank.len() {
            self.by_rank.resize_with(peer + 1, Link::default);
        }
        &mut self.by_rank[peer]
    }

    pub fn open(&mut self, peer: Rank, connection: Connection<Pipe>) -> Result<(), String> {
        if self.peers.contains(&peer) {
            return Err("it opened a second link".into());
        }
        self.peers.push(peer);
        let link = self.link(peer);
        (link.socket, link.reader, link.is_fresh) =
            (Some((connection.stream, connection.role)), connection.reader, true);
        take(&mut link.unsent).iter().for_each(|frame| link.send(OpCode::Data(Data::Binary), frame, &[]));
        Ok(())
    }

    /// Reads once from a link, gives the node the frames that are then complete, and says whether bytes came.
    pub fn read(node: &mut Node, turn: &mut Turn<Self>, peer: Rank) -> Result<bool, String> {
        let link = turn.links.link(peer);
        if link.socket.is_none() {
            return Ok(false);
        }
        // Frames are used where they lie, while the node sends on these same links.
        let mut reader = take(&mut link.reader);
        let result = Self::read_with(&mut reader, node, turn, peer);
        let link = turn.links.link(peer);
        link.reader = reader;
        result.inspect_err(|_| link.socket = None)
    }

    fn read_with(
        reader: &mut Reader,
        node: &mut Node,
        turn: &mut Turn<Self>,
        peer: Rank,
    ) -> Result<bool, String> {
        if !take(&mut turn.links.link(peer).is_fresh) {
            let mut result = None;
            if let Some((start, len)) = reader.partial() {
                node.land(peer, start, len, turn, |links, output| {
                    *result.insert(links.link(peer).read(output)).as_ref().unwrap_or(&0)
                });
            }
            let space = reader.space();
            match result.unwrap_or_else(|| turn.links.link(peer).read(space)) {
                Ok(len @ 1..) => reader.filled(len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(true),
                Ok(0) | Err(_) => return Err("its connection closed".into()),
            }
        }
        while let Some((opcode, payload)) = reader.next(MAX_FRAME)? {
            match opcode {
                OpCode::Data(_) => node.receive(peer, payload, turn),
                OpCode::Control(Control::Ping) => {
                    turn.links.link(peer).send(OpCode::Control(Control::Pong), payload, &[])
                }
                OpCode::Control(_) => {}
            }
        }
        Ok(true)
    }

    /// Has the progress thread's poll report on the sockets, or not: that slows every packet a little.
    pub fn watch(&mut self, is_wanted: bool) -> io::Result<()> {
        for link in &mut self.by_rank {
            match &mut link.socket {
                Some(_) if link.is_watched == is_wanted => {}
                Some((stream, _)) if is_wanted => self.registry.register(
                    stream.socket(),
                    Token(0),
                    Interest::READABLE | Interest::WRITABLE,
                )?,
                Some((stream, _)) => self.registry.deregister(stream.socket())?,
                None => {}
            }
            link.is_watched = is_wanted && link.socket.is_some();
        }
        Ok(())
    }

    /// Writes what has been gathered or held up, and says whether any of it went.
    pub fn flush(&mut self) -> bool {
        self.peers.iter().fold(false, |any, &peer| self.by_rank[peer].flush() | any)
    }

    /// Gives back the memory of past large frames.
    pub fn shrink(&mut self) {
        for link in &mut self.by_rank {
            link.reader.shrink();
            link.backlog.shrink_to(GATHERED);
        }
    }
}

impl Link {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.socket.as_mut().map_or(Ok(0), |(stream, _)| stream.read(into))
    }

    fn send(&mut self, opcode: OpCode, header: &[u8], payload: &[u8]) {
        let Some((_, role)) = self.socket else { return self.unsent.push([header, payload].concat()) };
        self.backlog.drain(..take(&mut self.written));
        push_header(&mut self.backlog, role, opcode, header.len() + payload.len());
        self.backlog.extend_from_slice(header);
        let written = if payload.len() < GATHERED { 0 } else { self.write(payload) };
        self.backlog.extend_from_slice(&payload[written..]);
    }

    /// Writes the backlog and then `more`, as far as the socket takes them. Returns how much of `more` went.
    fn write(&mut self, more: &[u8]) -> usize {
        let Some((stream, _)) = &mut self.socket else { return 0 };
        let backlog = &self.backlog[self.written..];
        let len = stream.write(backlog, more);
        let Some(of_more) = len.checked_sub(backlog.len()) else {
            self.written += len;
            return 0;
        };
        self.backlog.clear();
        self.written = 0;
        of_more
    }

    fn waiting(&self) -> usize {
        self.backlog.len() - self.written
    }

    fn flush(&mut self) -> bool {
        let (before, moved) = (self.waiting(), self.socket.as_mut().is_some_and(|(pipe, _)| pipe.flush()));
        if before > 0 {
            self.write(&[]);
        }
        moved || self.waiting() < before
    }
}

impl webccl_core::Links for Links {
    fn has_room(&mut self, to: Rank) -> bool {
        let link = self.link(to);
        link.socket.is_some() && link.waiting() < FULL
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        self.link(to).send(OpCode::Data(Data::Binary), header, payload);
    }

    fn is_drained(&mut self, to: Rank) -> bool {
        let link = self.link(to);
        link.flush();
        link.waiting() == 0
            && link.unsent.is_empty()
            && !link.socket.as_ref().is_some_and(|(pipe, _)| pipe.holds_bytes())
    }
}
