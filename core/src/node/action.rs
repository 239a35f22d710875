//! What a node asks of its driver.

use crate::wire::handshake::LinkId;
use crate::wire::{Route, ToHub};

/// What a node wants its driver to do.
#[derive(Debug)]
pub enum Action {
    /// Send this to the hub.
    Tell(ToHub),
    /// Open a link. Unless the epoch has passed by then, follow with [`Node::linked`](crate::Node::linked) or
    /// [`Node::dial_failed`](crate::Node::dial_failed).
    Dial {
        /// This end of the link.
        link: LinkId,
        /// The route that is being tried.
        route: Route,
        /// Where the peer listens. The relay has none, since it is at the hub's address.
        url: Option<String>,
    },
    /// Show this line to the user.
    Notice(String),
}
