//! Opens a socket, from the host's name to the proof of the token.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use webccl_core::wire::Address;
use webccl_core::wire::handshake::{self, Credentials, Purpose};

use super::{Connection, Role, Stream, random, tls, tune};

/// How long one of a host's addresses is tried before the next joins in.
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Dialler {
    pub credentials: Credentials,
    pub insecure: bool,
}

/// Why no address of a host took the connection.
pub struct Unreached {
    pub tried: String,
    /// Whether the host may just not be ready yet.
    pub may_pass: bool,
}

impl Dialler {
    pub async fn connect(&self, address: &Address, patience: Duration) -> Result<TcpStream, Unreached> {
        let found = lookup_host((&*address.host, address.port)).await;
        let found = found
            .map_err(|error| Unreached { tried: format!("cannot find its host: {error}"), may_pass: true })?;
        let is_allowed = |target: &SocketAddr| address.is_tls || self.insecure || target.ip().is_loopback();
        let attempt = async |(index, target): (usize, SocketAddr)| {
            if index > 0 {
                sleep(HEAD_START * index as u32).await;
            }
            let result = timeout(patience, TcpStream::connect(target)).await;
            result.unwrap_or(Err(ErrorKind::TimedOut.into())).map_err(|error| format!("{target}: {error}"))
        };
        let mut attempts: FuturesUnordered<_> = found.filter(is_allowed).enumerate().map(attempt).collect();
        if attempts.is_empty() {
            return Err(Unreached { tried: address.plain_text_refusal(), may_pass: false });
        }
        let mut tried = Vec::new();
        while let Some(result) = attempts.next().await {
            match result {
                // A port that nothing listens on can be picked for the connection's own end.
                Ok(stream) if stream.local_addr().ok() == stream.peer_addr().ok() => {}
                Ok(stream) => return Ok(stream),
                Err(failure) => tried.push(failure),
            }
        }
        Err(Unreached { tried: tried.join(", "), may_pass: true })
    }

    /// The client speaks first, so the upgrade buffers nothing.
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
                tls::connect(stream, &address.host, is_hub)
                    .await
                    .map_err(|error| format!("TLS failed: {error}"))?
            } else {
                (Stream::Left(stream), None)
            };
            let upgraded = tokio_tungstenite::client_async(address.socket(), stream).await;
            let mut connection =
                Connection::new(upgraded.map_err(|error| error.to_string())?.0.into_inner(), Role::Client);
            handshake::dial(&mut connection, &self.credentials, random(), certificate, purpose).await?;
            Ok(connection)
        };
        timeout(handshake::TIMEOUT, introduce).await.map_err(|_| "it does not answer")?
    }
}
