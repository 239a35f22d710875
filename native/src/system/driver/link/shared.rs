//! A link in shared memory. Its socket stays open, to wake a sleeping end and to show that it has gone.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use webccl_core::wire::{HEADER_LEN, MAX_FRAME};

use super::mapping::Mapping;
use super::ring::Ring;

pub struct Shared {
    bell: TcpStream,
    is_watched: bool,
    /// Whether the bell is worth a system call: a rank may have hundreds of links.
    pub may_have_rung: bool,
    outgoing: Ring,
    /// Away while one of its frames is in use.
    pub incoming: Option<Incoming>,
    /// Frames that found no room, and how much of the first has gone.
    backlog: VecDeque<Vec<u8>>,
    written: usize,
    has_written: bool,
    /// The length of a record for which a call waits to have room.
    wanted: Option<usize>,
    _mapping: Mapping,
}

pub struct Incoming {
    ring: Ring,
    /// The start of a frame that is longer than a record.
    pieces: Vec<u8>,
}

impl Incoming {
    /// Reads one record, so that the frames after a call's last stay where they are. Says whether there was one.
    pub fn read(&mut self, receive: impl FnOnce(&[u8])) -> Result<bool, String> {
        let pieces = &mut self.pieces;
        let was_there = self.ring.pop(|record, is_continued| {
            if pieces.is_empty() && !is_continued {
                return receive(record);
            }
            pieces.extend_from_slice(record);
            if !is_continued {
                receive(pieces);
                pieces.clear();
            }
        })?;
        if pieces.len() > MAX_FRAME {
            Err(format!("it sent a message of more than {MAX_FRAME} bytes"))
        } else {
            Ok(was_there)
        }
    }
}

impl Shared {
    pub fn new(bell: TcpStream, mapping: Mapping) -> Self {
        #[allow(unsafe_code)]
        // SAFETY: the rings are kept beside the mapping, and a link is not closed while it is being read.
        let [outgoing, ring] = unsafe { mapping.rings() };
        let incoming = Some(Incoming { ring, pieces: Vec::new() });
        Self {
            bell,
            is_watched: false,
            may_have_rung: false,
            outgoing,
            incoming,
            backlog: VecDeque::new(),
            written: 0,
            has_written: false,
            wanted: None,
            _mapping: mapping,
        }
    }

    pub fn has_frames(&self) -> bool {
        self.incoming.as_ref().is_some_and(|incoming| incoming.ring.has_record())
    }

    /// Takes the reading end back after a read.
    pub fn restore(&mut self, incoming: Incoming) {
        if incoming.ring.takes_sleeper(false) {
            self.ring_bell();
        }
        self.incoming = Some(incoming);
    }

    /// If the other end has gone, reading says so.
    fn ring_bell(&mut self) {
        self.bell.write_all(&[0]).ok();
    }

    /// For good, since a bell rings only on request.
    pub fn watch(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        if !self.is_watched {
            self.may_have_rung = true;
            registry.register(&mut self.bell, token, Interest::READABLE)?;
            self.is_watched = true;
        }
        Ok(())
    }

    /// Says whether it has rung.
    pub fn answer_bell(&mut self) -> Result<bool, String> {
        if !self.may_have_rung {
            return Ok(false);
        }
        match self.bell.read(&mut [0; 64]) {
            Ok(1..) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(true),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.may_have_rung = false;
                Ok(false)
            }
            Ok(0) | Err(_) => Err("its connection closed".into()),
        }
    }

    pub fn ask_to_be_woken(&self) {
        self.incoming.iter().for_each(|incoming| incoming.ring.sleep(true));
        if self.wanted.is_some() || !self.backlog.is_empty() {
            self.outgoing.sleep(false);
        }
    }

    pub fn has_room(&mut self, len: usize) -> bool {
        let record = (HEADER_LEN + len).min(self.outgoing.longest());
        let has_room = self.backlog.is_empty() && self.outgoing.room(record).is_some();
        if !has_room {
            self.wanted = Some(self.wanted.map_or(record, |wanted| wanted.min(record)));
        }
        has_room
    }

    pub fn send(&mut self, header: &[u8], payload: &[u8]) {
        if self.backlog.is_empty() && self.outgoing.push([header, payload], false) {
            self.has_written = true;
        } else {
            self.backlog.push_back([header, payload].concat());
        }
    }

    /// Says whether anything went, or room has come that a call waits for.
    pub fn flush(&mut self) -> bool {
        let mut moved = false;
        while let Some(frame) = self.backlog.front() {
            let end = frame.len().min(self.written + self.outgoing.longest());
            if !self.outgoing.push([&frame[self.written..end], &[]], end < frame.len()) {
                break;
            }
            (self.written, moved) = (end % frame.len(), true);
            if self.written == 0 {
                self.backlog.pop_front();
            }
        }
        if (std::mem::take(&mut self.has_written) || moved) && self.outgoing.takes_sleeper(true) {
            self.ring_bell();
        }
        self.wanted
            .take_if(|wanted| self.backlog.is_empty() && self.outgoing.room(*wanted).is_some())
            .is_some()
            || moved
    }

    pub fn is_drained(&self) -> bool {
        self.backlog.is_empty()
    }

    pub fn shrink(&mut self) {
        self.incoming.iter_mut().for_each(|incoming| incoming.pieces.shrink_to(0));
    }
}
