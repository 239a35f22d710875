//! A link over a WebSocket, in which each frame is one binary message. It reads payloads into place.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::mpsc;

use futures::future::BoxFuture;
use mio::{Registry, Token};
use webccl_core::LinkKind;
use webccl_core::wire::{HEADER_LEN, MAX_FRAME, Route};

use super::interface::{Dial, Inbox, Link, ReceiveHalf, SendHalf, Transport};
use super::socket::Socket;
use crate::system::socket::{CLOSED, Connection, Control, Data, OpCode, Reader, Role, Stream, push_header};

/// Payloads below this are gathered, so that a turn's small frames share one system call. Larger ones go
/// straight from where they lie.
const GATHERED: usize = 16 << 10;

/// A link takes no more data while this much waits in it.
const FULL: usize = 64 << 10;

pub struct WebSocket;

impl Transport for WebSocket {
    fn name(&self) -> &'static str {
        "websocket"
    }

    fn applies(&self, dial: &Dial) -> bool {
        dial.route != Route::Relay && !dial.address.is_tls
    }

    fn dial<'a>(&'a self, dial: &'a Dial) -> BoxFuture<'a, Result<Link, String>> {
        Box::pin(async { link(dial.connect(self).await?, dial.route.socket_kind()) })
    }

    fn accept(&self, connection: Connection<Stream>, kind: LinkKind) -> BoxFuture<'_, Result<Link, String>> {
        Box::pin(async move { link(connection, kind) })
    }
}

/// Makes a link of a connection that has no TLS.
pub fn link(Connection { stream, reader, role }: Connection<Stream>, kind: LinkKind) -> Result<Link, String> {
    let socket = Socket::plain(stream)?;
    Ok(link_over(Connection { stream: socket.clone(), reader, role }, socket, kind))
}

/// Makes a link of a connection over any stream. `socket` is the one under that stream.
pub fn link_over(connection: Connection<impl ByteStream>, socket: Socket, kind: LinkKind) -> Link {
    let Connection { stream, reader, role } = connection;
    let (ping_sender, pings) = mpsc::channel();
    let sender = Sender { stream: stream.clone(), role, backlog: Vec::new(), written: 0, pings };
    let receiver = Receiver { stream, socket, reader, pings: ping_sender };
    Link { kind, sender: Box::new(sender), receiver: Box::new(receiver) }
}

/// The non-blocking stream under a WebSocket. Each half has a clone.
pub trait ByteStream: Read + Clone + Send + 'static {
    /// Takes as much of both as it can, and says how much. If the stream is broken, reading from it says so.
    fn write_both(&mut self, first: &[u8], second: &[u8]) -> usize;

    /// Sends on what it has taken and still holds, and says whether any of that went.
    fn write_buffered(&mut self) -> bool {
        false
    }

    fn has_buffered(&self) -> bool {
        false
    }
}

impl ByteStream for Socket {
    fn write_both(&mut self, first: &[u8], second: &[u8]) -> usize {
        let written = if second.is_empty() {
            self.write(first)
        } else {
            self.write_vectored(&[IoSlice::new(first), IoSlice::new(second)])
        };
        written.unwrap_or(0)
    }
}

struct Sender<S> {
    stream: S,
    role: Role,
    /// Bytes that the stream has yet to take, from `written` on.
    backlog: Vec<u8>,
    written: usize,
    /// The payloads of pings that have yet to be answered.
    pings: mpsc::Receiver<Vec<u8>>,
}

impl<S: ByteStream> Sender<S> {
    fn send_as(&mut self, opcode: OpCode, header: &[u8], payload: &[u8]) {
        self.backlog.drain(..self.written);
        self.written = 0;
        push_header(&mut self.backlog, self.role, opcode, header.len() + payload.len());
        self.backlog.extend_from_slice(header);
        let written = if payload.len() < GATHERED { 0 } else { self.write(payload) };
        self.backlog.extend_from_slice(&payload[written..]);
    }

    /// Writes the backlog and then `more`, as far as the stream takes them. Returns how much of `more` went.
    fn write(&mut self, more: &[u8]) -> usize {
        let len = self.stream.write_both(&self.backlog[self.written..], more);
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
}

impl<S: ByteStream> SendHalf for Sender<S> {
    fn has_room(&mut self, _: usize) -> bool {
        self.waiting() < FULL
    }

    fn send(&mut self, header: &[u8], payload: &[u8]) {
        self.send_as(OpCode::Data(Data::Binary), header, payload);
    }

    fn flush(&mut self) -> bool {
        while let Ok(payload) = self.pings.try_recv() {
            self.send_as(OpCode::Control(Control::Pong), &payload, &[]);
        }
        let (before, moved) = (self.waiting(), self.stream.write_buffered());
        if before > 0 {
            self.write(&[]);
        }
        moved || self.waiting() < before
    }

    fn is_drained(&self) -> bool {
        self.waiting() == 0 && !self.stream.has_buffered()
    }

    fn shrink(&mut self) {
        self.backlog.shrink_to(GATHERED);
    }
}

struct Receiver<S> {
    stream: S,
    socket: Socket,
    reader: Reader,
    pings: mpsc::Sender<Vec<u8>>,
}

impl<S: ByteStream> Receiver<S> {
    /// Passes on the next message, and says whether a whole one was there.
    fn deliver(&mut self, inbox: &mut dyn Inbox) -> Result<bool, String> {
        let placed = self.reader.diverted();
        match self.reader.next(MAX_FRAME)? {
            None => return Ok(false),
            Some((OpCode::Data(_), frame)) if placed == 0 => inbox.receive(frame),
            Some((OpCode::Data(_), frame)) => {
                let (header, rest) = frame.split_at(HEADER_LEN);
                inbox.receive_in_place(header, placed, rest);
            }
            Some((OpCode::Control(Control::Ping), payload)) => drop(self.pings.send(payload.to_vec())),
            Some((OpCode::Control(_), _)) => {}
        }
        Ok(true)
    }

    /// Reads more of an incomplete frame straight into the caller's buffer, if the node has a place for it.
    fn read_into_place(&mut self, inbox: &mut dyn Inbox) -> Option<io::Result<usize>> {
        let (start, len) = self.reader.partial()?;
        let (header, buffered) = start.split_at_checked(HEADER_LEN)?;
        let mut result = None;
        inbox.read_into(header, self.reader.diverted()..len - HEADER_LEN, &mut |place| {
            let (for_buffered, for_unread) = place.split_at_mut(buffered.len());
            for_buffered.copy_from_slice(buffered);
            result = Some(self.stream.read(for_unread));
        });
        let result = result?;
        self.reader.divert(HEADER_LEN, *result.as_ref().unwrap_or(&0));
        Some(result)
    }

    fn read_into_buffer(&mut self) -> io::Result<usize> {
        self.stream.read(self.reader.space()).inspect(|&len| self.reader.filled(len))
    }
}

impl<S: ByteStream> ReceiveHalf for Receiver<S> {
    fn receive(&mut self, inbox: &mut dyn Inbox) -> Result<bool, String> {
        if self.deliver(inbox)? {
            return Ok(true);
        }
        match self.read_into_place(inbox).unwrap_or_else(|| self.read_into_buffer()) {
            Ok(1..) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return Err(CLOSED.into()),
        }
        self.deliver(inbox)?;
        Ok(true)
    }

    fn watch(&mut self, registry: &Registry, token: Token, is_wanted: bool) -> io::Result<()> {
        self.socket.watch(registry, token, is_wanted)
    }

    fn shrink(&mut self) {
        self.reader.shrink();
    }
}
