//! The protocol: binary frames between ranks, and JSON to and from the hub.

mod address;
mod control;
mod error;
mod frame;
pub mod handshake;
mod route;

pub use address::{Address, is_loopback};
pub use control::{
    Activity, Answer, Blocked, Calls, Contact, Entry, Farewell, FromHub, Joining, Member, Obstacle, Span,
    Tally, ToHub, Wait, Welcome,
};
pub(crate) use frame::{Form, Header, Key, Kind};
pub use route::{LinkKind, Route};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Changes whenever ranks of two builds could no longer work together.
const VERSION: u32 = 3;

/// The bytes before a frame's payload.
pub const HEADER_LEN: usize = size_of::<Header>();

/// The largest message on a link between ranks.
pub const MAX_FRAME: usize = HEADER_LEN + crate::preferences::MAX_SEGMENT as usize;

/// The largest control message.
pub const MAX_CONTROL: usize = 64 << 20;

/// A control message as text.
pub fn encode(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("control messages have string keys only")
}

/// The control message in a text.
pub fn decode<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    serde_json::from_slice(text).map_err(|error| format!("it sent a message that makes no sense ({error})"))
}
