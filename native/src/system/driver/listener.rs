//! Where a rank accepts links.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Once};

use hyper::StatusCode;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use webccl_core::wire::handshake::{self, LinkId, Purpose, TextSocket};
use webccl_core::wire::{Contact, LinkKind, encode};

use super::link::Mapping;
use super::network::Network;
use crate::system::notice;
use crate::system::open_files::USED_UP;
use crate::system::socket::{self, Connection, Identity, Lobby, Role, Stream};

/// Listens on loopback and, if the hub is elsewhere, on the address by which this rank reaches it.
pub fn listen(network: &Arc<Network>, own_ip: IpAddr) -> io::Result<Contact> {
    let open = |ip: IpAddr, identity: Option<Identity>| {
        let lobby = Lobby::bind(SocketAddr::new(ip, 0))?;
        // Only members learn the path, so no web site gets as far as a socket, and a rank that has reached
        // another listener at the same address is turned away.
        let path = format!("/{}/", hex::encode(socket::random()));
        let url = format!("ws{}://{}{path}", if identity.is_some() { "s" } else { "" }, lobby.address()?);
        let kind = if ip.is_loopback() { LinkKind::Loopback } else { LinkKind::Network };
        tokio::spawn(Arc::new(Listener { network: network.clone(), path, identity, kind }).serve(lobby));
        io::Result::Ok(url)
    };
    if own_ip.is_loopback() {
        return Ok(Contact { local: Some(open(own_ip, None)?), remote: None });
    }
    let identity = network.hub.is_tls.then(|| Identity::self_signed(Vec::new()).map_err(io::Error::other));
    // An address such as a link-local one cannot be listened on. Links then take another route.
    Ok(Contact {
        remote: open(own_ip, identity.transpose()?).ok(),
        local: Some(
            open([127, 0, 0, 1].into(), None)
                .or_else(|_| open(std::net::Ipv6Addr::LOCALHOST.into(), None))?,
        ),
    })
}

struct Listener {
    network: Arc<Network>,
    path: String,
    kind: LinkKind,
    identity: Option<Identity>,
}

impl Listener {
    async fn serve(self: Arc<Self>, mut lobby: Lobby) {
        let warning = Once::new();
        loop {
            let Ok((stream, mut stay)) = lobby.accept().await else {
                warning.call_once(|| notice(&format!("webccl: this rank can accept no link, as {USED_UP}")));
                continue;
            };
            let listener = self.clone();
            tokio::spawn(async move {
                match stay.greet(listener.admit(stream)).await {
                    Ok((link, connection, mapping)) => {
                        listener.network.linked(link.reversed(), listener.kind, connection, mapping)
                    }
                    Err(cause) => tracing::debug!("dropped a stray connection: {cause}"),
                }
            });
        }
    }

    async fn admit(
        &self,
        stream: TcpStream,
    ) -> Result<(LinkId, Connection<Stream>, Option<Mapping>), String> {
        let stream = match &self.identity {
            Some(identity) => identity.accept(stream).await.map_err(|error| error.to_string())?,
            None => Stream::Left(stream),
        };
        #[allow(clippy::result_large_err, reason = "tungstenite chooses the type")]
        let check = |request: &Request, response: Response| {
            let mut refusal = ErrorResponse::new(None);
            *refusal.status_mut() = StatusCode::FORBIDDEN;
            if request.uri().path().strip_suffix("ws") == Some(&self.path) {
                Ok(response)
            } else {
                Err(refusal)
            }
        };
        let socket =
            tokio_tungstenite::accept_hdr_async(stream, check).await.map_err(|error| error.to_string())?;
        let mut connection = Connection::new(socket.into_inner(), Role::Server);
        let certificate = self.identity.as_ref().map(|identity| &*identity.fingerprint);
        let credentials = &self.network.dialler.credentials;
        let link =
            handshake::accept(&mut connection, credentials, socket::random(), certificate, |purpose| {
                match purpose {
                    Purpose::Link(link) => Ok((link, false)),
                    Purpose::LocalLink(link) => Ok((link, true)),
                    Purpose::Join(_) => Err("this is a rank, not the hub".into()),
                }
            });
        let (link, is_local) = link.await.map_err(|refusal| refusal.to_string())?;
        if !is_local {
            return Ok((link, connection, None));
        }
        let mapping = Mapping::open(&String::from_utf8_lossy(&connection.receive_text().await?));
        let mapping = mapping.inspect_err(|error| tracing::debug!("cannot share memory: {error}")).ok();
        connection.send_text(&encode(&mapping.is_some())).await?;
        Ok((link, connection, mapping))
    }
}
