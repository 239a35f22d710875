//! The ways to carry a link's frames. To add one, implement [`Transport`] in a new file, and list it here.

mod interface;
mod socket;

mod relay;
mod shared_memory;
mod tls;
mod websocket;

pub use self::interface::{Dial, Inbox, Link, ReceiveHalf, SendHalf, Transport};

/// The rank that dials uses the first of these that applies.
const TRANSPORTS: &[&dyn Transport] =
    &[&shared_memory::SharedMemory, &websocket::WebSocket, &tls::Tls, &relay::Relay];

/// The transport of a dialler that names none. A tab has no other.
pub const DEFAULT: &dyn Transport = &websocket::WebSocket;

/// Opens a link from the dialling side.
pub async fn dial(dial: &Dial<'_>) -> Result<Link, String> {
    let transport = TRANSPORTS.iter().find(|transport| transport.applies(dial));
    transport.ok_or("no transport applies")?.dial(dial).await
}

/// The transport that a dialler has named.
pub fn named(name: &str) -> Result<&'static dyn Transport, String> {
    let transport = TRANSPORTS.iter().find(|transport| transport.name() == name);
    transport.copied().ok_or_else(|| format!("it has no transport named {name:?}"))
}
