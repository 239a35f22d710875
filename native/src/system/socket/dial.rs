//! Opens a socket, from the hostname to the proof of the token.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::sleep;
use tokio_tungstenite::tungstenite::error::{Error as UpgradeError, ProtocolError};
use webccl_core::wire::Address;
use webccl_core::wire::handshake::{self, Credentials, Purpose};

use super::{CLOSED, Connection, Role, Stream, random, tls, tune, within};
use crate::system::open_files;

/// How long one of a hostname's addresses is tried before the next joins in.
const HEAD_START: Duration = Duration::from_millis(250);

/// What every socket of a rank is opened with.
pub struct Dialler {
    pub credentials: Credentials,
    pub insecure: bool,
}

/// Why no address of a hostname took the connection.
pub struct Unreached {
    pub tried: String,
    /// Whether the other end may just not be ready yet.
    pub is_temporary: bool,
}

impl Dialler {
    pub async fn connect(&self, address: &Address, timeout: Duration) -> Result<TcpStream, Unreached> {
        let found = lookup_host((&*address.hostname, address.port)).await;
        let found = found.map_err(|error| Unreached {
            tried: format!("cannot find its host: {error}"),
            is_temporary: true,
        })?;
        let is_allowed = |target: &SocketAddr| address.is_tls || self.insecure || target.ip().is_loopback();
        let attempt = async |(index, target): (usize, SocketAddr)| {
            if index > 0 {
                sleep(HEAD_START * index as u32).await;
            }
            let result = within(timeout, TcpStream::connect(target)).await;
            result.unwrap_or(Err(ErrorKind::TimedOut.into())).map_err(|error| (target, error))
        };
        let mut attempts: FuturesUnordered<_> = found.filter(is_allowed).enumerate().map(attempt).collect();
        if attempts.is_empty() {
            return Err(Unreached { tried: address.plain_text_refusal(), is_temporary: false });
        }
        let mut tried = Vec::new();
        while let Some(result) = attempts.next().await {
            match result {
                // A port that nothing listens on can be picked for the connection's own end.
                Ok(stream) if stream.local_addr().ok() == stream.peer_addr().ok() => {}
                Ok(stream) => return Ok(stream),
                Err((_, error)) if open_files::are_used_up(&error) => {
                    let tried = format!("this rank cannot open a socket, as {}", open_files::USED_UP);
                    return Err(Unreached { tried, is_temporary: false });
                }
                Err((target, error)) => tried.push(format!("{target}: {error}")),
            }
        }
        Err(Unreached { tried: tried.join(", "), is_temporary: true })
    }

    /// [`Dialler::connect`], and then [`Dialler::introduce`]. An error says what was tried.
    pub async fn open(
        &self,
        address: &Address,
        timeout: Duration,
        is_hub: bool,
        purpose: Purpose,
    ) -> Result<Connection<Stream>, String> {
        let stream = self.connect(address, timeout).await.map_err(|unreached| unreached.tried)?;
        let introduced = self.introduce(stream, address, is_hub, purpose).await;
        introduced.map_err(|cause| format!("{}: {cause}", address.authority()))
    }

    /// Does TLS, the WebSocket upgrade and the handshake. The client speaks first, so the upgrade buffers nothing.
    pub async fn introduce(
        &self,
        stream: TcpStream,
        address: &Address,
        is_hub: bool,
        purpose: Purpose,
    ) -> Result<Connection<Stream>, String> {
        tune(&stream);
        let introduce = async {
            let (stream, certificate) = if address.is_tls {
                tls::connect(stream, &address.hostname, is_hub).await.map_err(|error| {
                    if is_hang_up(&error) { CLOSED.into() } else { format!("TLS failed: {error}") }
                })?
            } else {
                (Stream::Left(stream), None)
            };
            let upgraded = tokio_tungstenite::client_async(address.socket(), stream).await;
            let (socket, _) = upgraded.map_err(|error| match error {
                UpgradeError::Io(error) if is_hang_up(&error) => CLOSED.into(),
                UpgradeError::Protocol(ProtocolError::HandshakeIncomplete) => CLOSED.into(),
                error => error.to_string(),
            })?;
            let mut connection = Connection::new(socket.into_inner(), Role::Client);
            handshake::dial(&mut connection, &self.credentials, random(), certificate, purpose).await?;
            Ok(connection)
        };
        within(handshake::TIMEOUT, introduce).await.ok_or("it does not answer")?
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}
