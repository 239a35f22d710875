//! Where a rank accepts links.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Once};

use hyper::StatusCode;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use webccl_core::wire::handshake::{self, Credentials, LinkId, Purpose};
use webccl_core::wire::{Contact, LinkKind};

use super::transport::{self, Link};
use crate::system::notice;
use crate::system::open_files::USED_UP;
use crate::system::socket::{self, Connection, Identity, Lobby, Role, Stream};

/// Takes each link that has been accepted, with the name of this end.
pub type OnLink = Arc<dyn Fn(LinkId, Link) + Send + Sync>;

/// Listens on loopback and, if the hub is elsewhere, on the address by which this rank reaches it. The second has TLS
/// if the hub has.
pub fn listen(
    own_ip: IpAddr,
    is_tls: bool,
    credentials: &Credentials,
    on_link: OnLink,
) -> io::Result<Contact> {
    let open = |ip: IpAddr, identity: Option<Identity>| {
        let lobby = Lobby::bind(SocketAddr::new(ip, 0))?;
        // Only members learn the path, so no web site gets as far as a socket, and a rank that has reached
        // another listener at the same address is turned away.
        let path = format!("/{}/", hex::encode(socket::random()));
        let url = format!("ws{}://{}{path}", if identity.is_some() { "s" } else { "" }, lobby.address()?);
        let kind = if ip.is_loopback() { LinkKind::Loopback } else { LinkKind::Network };
        let (credentials, on_link) = (credentials.clone(), on_link.clone());
        tokio::spawn(Arc::new(Listener { credentials, on_link, path, identity, kind }).serve(lobby));
        io::Result::Ok(url)
    };
    if own_ip.is_loopback() {
        return Ok(Contact { local: Some(open(own_ip, None)?), remote: None });
    }
    let identity = is_tls.then(|| Identity::self_signed(Vec::new()).map_err(io::Error::other));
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
    credentials: Credentials,
    on_link: OnLink,
    path: String,
    kind: LinkKind,
    identity: Option<Identity>,
}

impl Listener {
    async fn serve(self: Arc<Self>, mut lobby: Lobby) {
        let warning = Once::new();
        loop {
            let Ok((stream, mut permit)) = lobby.accept().await else {
                warning.call_once(|| notice(&format!("webccl: this rank can accept no link, as {USED_UP}")));
                continue;
            };
            let listener = self.clone();
            tokio::spawn(async move {
                match permit.run_with_timeout(listener.accept_link(stream)).await {
                    Ok((id, link)) => (listener.on_link)(id.reversed(), link),
                    Err(cause) => tracing::debug!("dropped a stray connection: {cause}"),
                }
            });
        }
    }

    async fn accept_link(&self, stream: TcpStream) -> Result<(LinkId, Link), String> {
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
        let admit = |purpose| match purpose {
            Purpose::Link(id) => Ok((id, transport::DEFAULT)),
            Purpose::Transport(id, name) => Ok((id, transport::named(&name)?)),
            Purpose::Join(_) => Err("this is a rank, not the hub".into()),
        };
        let accepted =
            handshake::accept(&mut connection, &self.credentials, socket::random(), certificate, admit);
        let (id, transport) = accepted.await.map_err(|refusal| refusal.to_string())?;
        Ok((id, transport.accept(connection, self.kind).await?))
    }
}
