//! A link over WebSocket.

use std::io::ErrorKind;
use std::mem::take;

use webccl_core::wire::MAX_FRAME;
use webccl_core::{Node, Rank, Turn};

use super::pipe::Pipe;
use super::{Link, Links};
use crate::system::socket::{Connection, Control, Data, OpCode, Reader, Role, push_header};

/// Payloads below this are gathered, so that a turn's small frames share one system call. Larger ones go
/// straight from where they lie.
const GATHERED: usize = 16 << 10;

/// A link takes no more data while this much waits in it.
const FULL: usize = 64 << 10;

pub struct WebSocket {
    pub pipe: Pipe,
    role: Role,
    /// Away while its frames are in use.
    pub reader: Reader,
    /// Bytes that the socket has yet to take, from `written` on.
    backlog: Vec<u8>,
    written: usize,
}

impl WebSocket {
    pub fn new(Connection { stream, reader, role }: Connection<Pipe>) -> Self {
        Self { pipe: stream, role, reader, backlog: Vec::new(), written: 0 }
    }

    fn of(links: &mut Links, peer: Rank) -> &mut Self {
        let Link::WebSocket(link) = links.link(peer) else {
            unreachable!("a link keeps its kind while it is read")
        };
        link
    }

    /// Gives the node one frame, reading once if none is at hand. So the frames after a call's last stay where
    /// they are. Says whether anything came.
    pub fn read(
        reader: &mut Reader,
        node: &mut Node,
        turn: &mut Turn<Links>,
        peer: Rank,
    ) -> Result<bool, String> {
        if Self::deliver(reader, node, turn, peer)? {
            return Ok(true);
        }
        let mut result = None;
        if let Some((start, len)) = reader.partial() {
            node.land(peer, start, len, turn, |links, output| {
                *result.insert(Self::of(links, peer).pipe.read(output)).as_ref().unwrap_or(&0)
            });
        }
        let space = reader.space();
        match result.unwrap_or_else(|| Self::of(turn.links, peer).pipe.read(space)) {
            Ok(len @ 1..) => reader.filled(len),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return Err("its connection closed".into()),
        }
        Self::deliver(reader, node, turn, peer).map(|_| true)
    }

    fn deliver(
        reader: &mut Reader,
        node: &mut Node,
        turn: &mut Turn<Links>,
        peer: Rank,
    ) -> Result<bool, String> {
        match reader.next(MAX_FRAME)? {
            None => return Ok(false),
            Some((OpCode::Data(_), frame)) => node.receive(peer, frame, turn),
            Some((OpCode::Control(Control::Ping), payload)) => {
                Self::of(turn.links, peer).send_as(OpCode::Control(Control::Pong), payload, &[])
            }
            Some((OpCode::Control(_), _)) => {}
        }
        Ok(true)
    }

    pub fn has_room(&self) -> bool {
        self.waiting() < FULL
    }

    pub fn send(&mut self, header: &[u8], payload: &[u8]) {
        self.send_as(OpCode::Data(Data::Binary), header, payload);
    }

    fn send_as(&mut self, opcode: OpCode, header: &[u8], payload: &[u8]) {
        self.backlog.drain(..take(&mut self.written));
        push_header(&mut self.backlog, self.role, opcode, header.len() + payload.len());
        self.backlog.extend_from_slice(header);
        let written = if payload.len() < GATHERED { 0 } else { self.write(payload) };
        self.backlog.extend_from_slice(&payload[written..]);
    }

    /// Writes the backlog and then `more`, as far as the socket takes them. Returns how much of `more` went.
    fn write(&mut self, more: &[u8]) -> usize {
        let len = self.pipe.write(&self.backlog[self.written..], more);
        let Some(of_more) = len.checked_sub(self.waiting()) else {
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

    pub fn flush(&mut self) -> bool {
        let (before, moved) = (self.waiting(), self.pipe.flush());
        if before > 0 {
            self.write(&[]);
        }
        moved || self.waiting() < before
    }

    pub fn is_drained(&self) -> bool {
        self.waiting() == 0 && !self.pipe.holds_bytes()
    }

    pub fn shrink(&mut self) {
        self.reader.shrink();
        self.backlog.shrink_to(GATHERED);
    }
}
