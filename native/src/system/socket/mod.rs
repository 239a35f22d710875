//! WebSocket. tungstenite does the upgrade and the frame headers. The payloads are handled here, because
//! its own messages cost a copy on the way out, a zero-fill on the way in, and cannot change hands between
//! an async handshake and a polled link without losing buffered bytes.

mod connection;
mod dial;
#[cfg(target_os = "linux")]
mod forks;
mod lobby;
mod reader;
mod tls;

pub use connection::{CLOSED, Connection, splice};
pub use dial::{Dialler, Unreached};
pub use lobby::{Lobby, Permit};
pub use reader::Reader;
pub use tls::Identity;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
pub use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use webccl_core::membership::TICK;

/// How long a link may look idle to what lies on its way.
const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(5);

/// Plain text on the left, TLS on the right.
pub type Stream = tokio_util::either::Either<TcpStream, Box<tokio_rustls::TlsStream<TcpStream>>>;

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

/// A second handle to the TCP connection under a stream, which needs no runtime.
pub fn duplicate(stream: &Stream) -> std::io::Result<std::net::TcpStream> {
    let tcp = match stream {
        Stream::Left(plain) => plain,
        Stream::Right(tls) => tls.get_ref().0,
    };
    let copy = socket2::SockRef::from(tcp).try_clone()?;
    copy.set_nonblocking(true)?;
    #[cfg(target_os = "linux")]
    forks::keep_from_forks(&copy);
    Ok(copy.into())
}

/// Gives `work` a limited time. It is counted in ticks, so that time spent suspended does not count.
async fn within<T>(limit: std::time::Duration, work: impl Future<Output = T>) -> Option<T> {
    let wait = async {
        for _ in 0..limit.as_millis().div_ceil(TICK.as_millis()) {
            tokio::time::sleep(TICK).await;
        }
    };
    tokio::select! {
        result = work => Some(result),
        () = wait => None,
    }
}

/// A socket works without these, so failures are ignored.
fn tune(stream: &TcpStream) {
    #[cfg(target_os = "linux")]
    forks::keep_from_forks(stream);
    stream.set_nodelay(true).ok();
    let socket = socket2::SockRef::from(stream);
    if stream.peer_addr().is_ok_and(|peer| peer.ip().is_loopback()) {
        // Loopback has no congestion, and the pacing of BBR, where that is the default, only slows it down.
        #[cfg(target_os = "linux")]
        socket.set_tcp_congestion(b"reno").ok();
    } else {
        // A firewall forgets a connection that stays idle.
        socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(4 * HEARTBEAT)).ok();
    }
}
