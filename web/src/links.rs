//! The sockets that carry an epoch's frames.

use std::rc::Rc;

use js_sys::Uint8Array;
use webccl_core::Rank;
use webccl_core::wire::MAX_FRAME;

use crate::page::is_browser;
use crate::socket::Socket;

/// What the browser may buffer for all sockets together.
const BUFFERED: u32 = 16 << 20;

#[derive(Default)]
pub struct Links {
    by_rank: Vec<Link>,
    open: u32,
    /// Where frames are put together. Only a browser is sure to be done with an array when `send` returns:
    /// Node looks at it again later.
    spare: Option<Uint8Array>,
    /// The most that a socket held while a call waited for it, in this turn.
    pub awaited: u32,
}

#[derive(Default)]
struct Link {
    socket: Option<Rc<Socket>>,
    /// Frames sent before it was open.
    unsent: Vec<Uint8Array>,
}

impl Links {
    pub fn open(&mut self, peer: Rank, socket: Rc<Socket>) {
        self.open += 1;
        if self.spare.is_none() && is_browser() {
            self.spare = Some(Uint8Array::new_with_length(MAX_FRAME as u32));
        }
        let link = self.link(peer);
        link.unsent.drain(..).for_each(|frame| socket.send_bytes(&frame));
        link.socket = Some(socket);
    }

    fn link(&mut self, peer: Rank) -> &mut Link {
        if self.by_rank.len() <= peer {
            self.by_rank.resize_with(peer + 1, Link::default);
        }
        &mut self.by_rank[peer]
    }
}

impl webccl_core::Links for Links {
    fn has_room(&mut self, to: Rank, _: usize) -> bool {
        let Some(backlog) = self.link(to).socket.as_deref().map(Socket::backlog) else { return false };
        let is_full = backlog > BUFFERED / self.open;
        self.awaited = self.awaited.max(if is_full { backlog } else { 0 });
        !is_full
    }

    fn send(&mut self, to: Rank, header: &[u8], payload: &[u8]) {
        let (socket, len) = (self.link(to).socket.clone(), (header.len() + payload.len()) as u32);
        let frame = match self.spare.as_ref().filter(|_| socket.is_some()) {
            Some(spare) => spare.subarray(0, len),
            None => Uint8Array::new_with_length(len),
        };
        frame.subarray(0, header.len() as u32).copy_from(header);
        frame.subarray(header.len() as u32, len).copy_from(payload);
        match socket {
            Some(socket) => socket.send_bytes(&frame),
            None => self.link(to).unsent.push(frame),
        }
    }

    fn is_drained(&mut self, to: Rank) -> bool {
        let link = self.link(to);
        let (is_sent, backlog) = (link.unsent.is_empty(), link.socket.as_deref().map_or(0, Socket::backlog));
        self.awaited = self.awaited.max(backlog);
        is_sent && backlog == 0
    }
}
