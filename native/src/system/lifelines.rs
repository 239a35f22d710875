//! Sockets that outlast a group whose hub was inside rank 0.
//!
//! Between two such groups there is no hub to notice that a process ends, and the others would wait for it
//! in the next group for ever. So when a rank closes, both ends keep its control socket open and silent.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::net::TcpStream;

use parking_lot::Mutex;

use crate::Rank;
use crate::system::socket::{self, Stream};

/// What a broken lifeline says of the rank at its other end.
pub const GONE: &str = "it has ended or given up since the last group closed";

/// By process, as a fork inherits this and not the sockets, and by the name of the rendezvous.
static KEPT: Mutex<BTreeMap<(u32, String), Lifelines>> = Mutex::new(BTreeMap::new());

/// Rank 0 has one to each other rank, and they have one to rank 0.
#[derive(Default)]
pub struct Lifelines(BTreeMap<Rank, TcpStream>);

impl Lifelines {
    /// Those that this process's last group at a rendezvous has left.
    pub fn take(rendezvous: &str) -> Self {
        KEPT.lock().remove(&(std::process::id(), rendezvous.into())).unwrap_or_default()
    }

    /// Leaves them for the next group.
    pub fn keep(self, rendezvous: &str) {
        KEPT.lock().insert((std::process::id(), rendezvous.into()), self);
    }

    /// Holds the connection open after `stream` is dropped. Says whether that worked.
    pub fn add(&mut self, peer: Rank, stream: &Stream) -> bool {
        socket::duplicate(stream).map(|stream| self.0.insert(peer, stream)).is_ok()
    }

    pub fn remove(&mut self, peer: Rank) {
        self.0.remove(&peer);
    }

    /// A rank that has let go of its end.
    pub fn broken(&self) -> Option<Rank> {
        self.0.iter().find(|(_, stream)| has_closed(stream)).map(|(&peer, _)| peer)
    }
}

/// The socket does not block. A last ping or pong may still lie in it.
fn has_closed(mut stream: &TcpStream) -> bool {
    loop {
        match stream.read(&mut [0; 256]) {
            Ok(0) => return true,
            Ok(_) => {}
            Err(error) => return !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        }
    }
}
