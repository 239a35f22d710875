//! A link in memory that both ranks map: one ring each way. A frame is used where it lies in a ring, and a call
//! can spin on it.
//!
//! The dialler makes the memory and offers it. If the listener cannot open it, the link stays a WebSocket. Otherwise
//! the socket stays open for two things: a byte on it wakes an end that has asked for that, and its closing shows
//! that the peer has gone.

mod copy;
mod mapping;
mod ring;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

use futures::future::BoxFuture;
use mio::{Interest, Registry, Token};
use webccl_core::LinkKind;
use webccl_core::plan::shared_ring_bytes;
use webccl_core::wire::handshake::TextSocket;
use webccl_core::wire::{HEADER_LEN, MAX_FRAME, decode, encode};

use self::mapping::Mapping;
use super::interface::{Dial, Inbox, Link, ReceiveHalf, SendHalf, Transport};
use super::socket::Socket;
use super::websocket::{self, WebSocket};
use crate::system::socket::{CLOSED, Connection, Stream};

pub struct SharedMemory;

impl Transport for SharedMemory {
    fn name(&self) -> &'static str {
        "shared-memory"
    }

    fn applies(&self, dial: &Dial) -> bool {
        dial.route.socket_kind() == LinkKind::Loopback && dial.group.preferences.shares_memory
    }

    fn dial<'a>(&'a self, dial: &'a Dial) -> BoxFuture<'a, Result<Link, String>> {
        Box::pin(async {
            let Ok((mapping, offer)) = Mapping::make(shared_ring_bytes(dial.group.ranks_here())) else {
                return WebSocket.dial(dial).await;
            };
            let mut connection = dial.connect(self).await?;
            connection.send_text(&offer.text).await?;
            let is_taken: bool = decode(&connection.receive_text().await?)?;
            if is_taken { link(connection, mapping) } else { websocket::link(connection, LinkKind::Loopback) }
        })
    }

    fn accept(
        &self,
        mut connection: Connection<Stream>,
        kind: LinkKind,
    ) -> BoxFuture<'_, Result<Link, String>> {
        Box::pin(async move {
            let mapping = Mapping::open(&String::from_utf8_lossy(&connection.receive_text().await?));
            connection.send_text(&encode(&mapping.is_ok())).await?;
            match mapping {
                Ok(mapping) => link(connection, mapping),
                Err(error) => {
                    tracing::debug!("cannot share memory: {error}");
                    websocket::link(connection, kind)
                }
            }
        })
    }
}

fn link(connection: Connection<Stream>, mapping: Mapping) -> Result<Link, String> {
    let socket = Socket::plain(connection.stream)?;
    let (outgoing, incoming) = mapping.split();
    let sender = Sender {
        ring: ring::Writer::new(outgoing),
        socket: socket.clone(),
        backlog: VecDeque::new(),
        written: 0,
        has_written: false,
        wanted: None,
    };
    let receiver =
        Receiver { ring: ring::Reader::new(incoming), socket, is_watched: false, pieces: Vec::new() };
    Ok(Link { kind: LinkKind::SharedMemory, sender: Box::new(sender), receiver: Box::new(receiver) })
}

/// If the peer has gone, reading from the socket says so.
fn wake_peer(socket: &mut Socket) {
    socket.write_all(&[0]).ok();
}

struct Sender {
    ring: ring::Writer,
    socket: Socket,
    /// Frames that found no room, and how much of the first has gone.
    backlog: VecDeque<Vec<u8>>,
    written: usize,
    /// Whether a record has been written since the last flush, which wakes the reader.
    has_written: bool,
    /// The length of a record for which a call waits to have room.
    wanted: Option<usize>,
}

impl Sender {
    /// Cuts frames into records where they are too long for one. Says whether any went.
    fn write_backlog(&mut self) -> bool {
        let mut moved = false;
        while let Some(frame) = self.backlog.front() {
            let end = frame.len().min(self.written + self.ring.longest());
            let is_continued = end < frame.len();
            if !self.ring.push([&frame[self.written..end], &[]], is_continued) {
                break;
            }
            moved = true;
            if is_continued {
                self.written = end;
            } else {
                self.written = 0;
                self.backlog.pop_front();
            }
        }
        moved
    }
}

impl SendHalf for Sender {
    fn has_room(&mut self, len: usize) -> bool {
        let record = (HEADER_LEN + len).min(self.ring.longest());
        let has_room = self.backlog.is_empty() && self.ring.has_room(record);
        if !has_room {
            self.wanted = Some(self.wanted.map_or(record, |wanted| wanted.min(record)));
        }
        has_room
    }

    fn send(&mut self, header: &[u8], payload: &[u8]) {
        if self.backlog.is_empty() && self.ring.push([header, payload], false) {
            self.has_written = true;
        } else {
            self.backlog.push_back([header, payload].concat());
        }
    }

    fn flush(&mut self) -> bool {
        let moved = self.write_backlog();
        if (self.has_written || moved) && self.ring.take_wakeup_request() {
            wake_peer(&mut self.socket);
        }
        self.has_written = false;
        let granted = self.wanted.take_if(|wanted| self.backlog.is_empty() && self.ring.has_room(*wanted));
        moved || granted.is_some()
    }

    fn is_drained(&self) -> bool {
        self.backlog.is_empty()
    }

    fn request_wakeup(&self) {
        if self.wanted.is_some() || !self.backlog.is_empty() {
            self.ring.request_wakeup();
        }
    }
}

struct Receiver {
    ring: ring::Reader,
    socket: Socket,
    is_watched: bool,
    /// The start of a frame that is longer than a record.
    pieces: Vec<u8>,
}

impl ReceiveHalf for Receiver {
    fn receive(&mut self, inbox: &mut dyn Inbox) -> Result<bool, String> {
        if !self.ring.has_record() {
            return Ok(false);
        }
        let pieces = &mut self.pieces;
        let was_there = self.ring.pop(|record, is_continued| {
            if pieces.is_empty() && !is_continued {
                return inbox.receive(record);
            }
            pieces.extend_from_slice(record);
            if !is_continued {
                inbox.receive(pieces);
                pieces.clear();
            }
        })?;
        if pieces.len() > MAX_FRAME {
            return Err(format!("it sent a message of more than {MAX_FRAME} bytes"));
        }
        if self.ring.take_wakeup_request() {
            wake_peer(&mut self.socket);
        }
        Ok(was_there)
    }

    /// The socket stays registered. That costs nothing, since the peer writes to it only when asked.
    fn watch(&mut self, registry: &Registry, token: Token, _: bool) -> io::Result<()> {
        if !self.is_watched {
            self.socket.register(registry, token, Interest::READABLE)?;
            self.is_watched = true;
        }
        Ok(())
    }

    fn peek(&self) -> Option<bool> {
        Some(self.ring.has_record())
    }

    fn request_wakeup(&self) {
        self.ring.request_wakeup();
    }

    fn take_wakeups(&mut self) -> Result<bool, String> {
        match self.socket.read(&mut [0; 64]) {
            Ok(1..) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(true),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            // The peer has gone, but what it wrote before that is still to be read.
            Ok(0) | Err(_) if self.ring.has_record() => Ok(true),
            Ok(0) | Err(_) => Err(CLOSED.into()),
        }
    }

    fn shrink(&mut self) {
        self.pieces.shrink_to(0);
    }
}
