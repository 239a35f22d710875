//! What a transport implements, and what it is given.
//!
//! A [`Transport`] sets a link up on the network thread, where it may wait. The link's two halves then go to
//! whichever thread runs the node, where nothing may block. They are separate objects, since the node sends while it
//! uses a frame that still lies in the receive half. Nothing outside a transport knows what connections it has.

use std::io;
use std::ops::Range;
use std::time::Duration;

use futures::future::BoxFuture;
use mio::{Registry, Token};
use webccl_core::LinkKind;
use webccl_core::wire::handshake::{LinkId, Purpose};
use webccl_core::wire::{Address, Route, Welcome};

use crate::system::socket::{Connection, Dialler, Stream};

/// How long a rank's address may stay silent before the next route is tried. It allows for one lost packet.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// One way to carry frames between two ranks.
pub trait Transport: Sync {
    /// The name by which the dialler asks the listener for it.
    fn name(&self) -> &'static str;

    /// Whether it can carry this link. Only the dialler asks.
    fn applies(&self, dial: &Dial) -> bool;

    /// Sets up the dialler's end, usually starting with [`Dial::connect`]. After an error the next route is tried.
    fn dial<'a>(&'a self, dial: &'a Dial) -> BoxFuture<'a, Result<Link, String>>;

    /// Sets up the listener's end, on the other end of the connection from [`Dial::connect`]. `kind` says whether that
    /// came over loopback or the network.
    fn accept(&self, connection: Connection<Stream>, kind: LinkKind) -> BoxFuture<'_, Result<Link, String>>;
}

/// A link that this rank is to open.
pub struct Dial<'a> {
    pub id: LinkId,
    pub route: Route,
    /// Where the peer listens or, on [`Route::Relay`], the hub.
    pub address: Address,
    pub group: &'a Welcome,
    pub dialler: &'a Dialler,
}

impl Dial<'_> {
    /// Opens a WebSocket to the peer's listener, on which both ends prove the token. The listener gives its end to
    /// `transport`'s [`Transport::accept`]. The two can then talk through `send_text` and `receive_text`.
    pub async fn connect(&self, transport: &dyn Transport) -> Result<Connection<Stream>, String> {
        let purpose = Purpose::Transport(self.id, transport.name().into());
        self.dialler.open(&self.address, CONNECT_TIMEOUT, false, purpose).await
    }
}

/// One end of an open link. Dropping both halves closes it.
pub struct Link {
    /// What `Group::links` shows. Unless the link is in shared memory, it is its route's `socket_kind`.
    pub kind: LinkKind,
    pub sender: Box<dyn SendHalf>,
    pub receiver: Box<dyn ReceiveHalf>,
}

/// Sends frames in order. It reports no errors: when a link breaks, its receive half says so.
pub trait SendHalf: Send {
    /// Whether it can take a payload of `len` bytes without its backlog growing. After a no, [`SendHalf::flush`]
    /// must return `true` once there is room.
    fn has_room(&mut self, len: usize) -> bool;

    /// Takes one frame, which is `header` followed by `payload`, and keeps what it cannot send yet.
    fn send(&mut self, header: &[u8], payload: &[u8]);

    /// Sends what it has kept, as far as it can, and says whether any of that went. Every turn calls it.
    fn flush(&mut self) -> bool;

    /// Whether all that was sent has left the process.
    fn is_drained(&self) -> bool;

    /// Like [`ReceiveHalf::request_wakeup`], for room to send.
    fn request_wakeup(&self) {}

    /// Gives back the memory of past large frames.
    fn shrink(&mut self) {}
}

/// Receives frames in order. Only the first two methods are needed where frames travel on a socket.
pub trait ReceiveHalf: Send {
    /// Gives `inbox` one frame at most, so that the frames after a call's last stay where they are. Says whether
    /// it read any bytes or gave a frame. No frame is longer than `MAX_FRAME`, and one that claims to be must be
    /// refused before room is made for it. An error ends the link, and is shown as the cause.
    fn receive(&mut self, inbox: &mut dyn Inbox) -> Result<bool, String>;

    /// Registers whatever wakes the progress thread when either half can move, or if that is no longer wanted, may
    /// deregister it. The two alternate, starting with `true`.
    fn watch(&mut self, registry: &Registry, token: Token, is_wanted: bool) -> io::Result<()>;

    /// Whether a frame has come, or `None` if that takes a system call. A call spins on links that can tell.
    fn peek(&self) -> Option<bool> {
        None
    }

    /// The progress thread is about to take one more turn, and then to sleep. A link whose frames do not wake it
    /// by themselves asks the peer to do so.
    fn request_wakeup(&self) {}

    /// Reads the wake-ups that the peer has sent, and says whether there were any. After the link's token has
    /// been reported, the progress thread calls this until there are none.
    fn take_wakeups(&mut self) -> Result<bool, String> {
        Ok(false)
    }

    /// Gives back the memory of past large frames.
    fn shrink(&mut self) {}
}

/// Where a receive half delivers. A link that would copy a payload out of a socket anyway can use the last two
/// methods, in place of the first, to read it straight into the caller's buffer.
pub trait Inbox {
    /// Takes a whole frame.
    fn receive(&mut self, frame: &[u8]);

    /// See [`Node::read_into`](webccl_core::Node::read_into).
    fn read_into(&mut self, header: &[u8], missing: Range<usize>, read: &mut dyn FnMut(&mut [u8]));

    /// See [`Node::receive_in_place`](webccl_core::Node::receive_in_place).
    fn receive_in_place(&mut self, header: &[u8], placed: usize, rest: &[u8]);
}
