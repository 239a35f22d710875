//! WebSocket. tungstenite does the upgrade and the frame headers. The payloads are handled here, because
//! its own messages cost a copy on the way out, a zero-fill on the way in, and cannot change hands between
//! an async handshake and a polled link without losing buffered bytes.

mod connection;
mod reader;

use std::net::SocketAddr;

pub use connection::{Connection, accept, dial, splice};
pub use reader::Reader;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
pub use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

/// Which end of a socket this is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Client,
    Server,
}

/// Appends the header of a whole message of `len` bytes.
///
/// A client must name a mask. Masks keep a page's scripts from choosing the bytes that a proxy sees, which
/// means nothing for a native program, so it names zero and the payload goes as it is.
pub fn push_header(into: &mut Vec<u8>, role: Role, opcode: OpCode, len: usize) {
    let header =
        FrameHeader { opcode, mask: (role == Role::Client).then_some([0; 4]), ..FrameHeader::default() };
    header.format(len as u64, into).expect("writing to a vector cannot fail");
}

/// Bytes for a nonce or a token.
pub fn random() -> [u8; 16] {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// The loopback addresses of `host:port`. Without TLS, no others may be used.
pub fn resolve(address: &str) -> Result<Vec<SocketAddr>, String> {
    let all = std::net::ToSocketAddrs::to_socket_addrs(address)
        .map_err(|error| format!("{address} is not a host and port: {error}"))?;
    let loopback: Vec<_> = all.filter(|address| address.ip().is_loopback()).collect();
    if loopback.is_empty() {
        return Err(format!(
            "{address} is not a loopback address; links have no TLS, so all ranks must be on this machine"
        ));
    }
    Ok(loopback)
}
