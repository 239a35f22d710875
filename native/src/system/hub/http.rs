//! The hub's HTTP server. It checks who is asking, and passes each request to the WebSocket server or the site.

use std::convert::Infallible;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use cookie::Cookie;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use webccl_core::wire::Address;

use super::server::{Remote, Server};
use crate::Error;
use crate::system::notice;
use crate::system::open_files::USED_UP;
use crate::system::socket::{Connection, Lobby, Permit, Role, Stream};

/// The first byte of a TLS connection, which no HTTP request starts with.
const TLS_HELLO: u8 = 0x16;

/// The longest request, with its headers.
const MAX_REQUEST: usize = 64 << 10;

/// How long a ticket is valid, which is enough for a browser to start.
const TICKET_LIFE: Duration = Duration::from_secs(60);

type Reply = Response<Full<Bytes>>;

/// A connection's request to become a WebSocket, kept until the reply to it has been sent.
type Upgrade = Mutex<Option<OnUpgrade>>;

pub async fn serve(mut lobby: Lobby, server: Arc<Server>) {
    let warning = Once::new();
    loop {
        let Ok((stream, permit)) = lobby.accept().await else {
            let error = Error::Setup(format!("the hub can accept no connection, as {USED_UP}"));
            warning.call_once(|| notice(&format!("webccl: {error}")));
            server.apply(|state| state.rounds.give_up(&error));
            continue;
        };
        let server = server.clone();
        tokio::spawn(async move {
            if let Err(cause) = serve_connection(stream, permit, &server).await {
                tracing::debug!("dropped a connection: {cause}");
            }
        });
    }
}

async fn serve_connection(stream: TcpStream, mut permit: Permit, server: &Server) -> Result<(), String> {
    let open = async { open(stream, server).await.map_err(|error| error.to_string()) };
    let (stream, remote) = permit.run_with_timeout(open).await?;
    let requests = async {
        let upgrade = Upgrade::default();
        let service = service_fn(async |request| {
            Ok::<_, Infallible>(respond(server, &remote, &upgrade, request).await)
        });
        // The timer drops connections that send no request.
        let mut builder = http1::Builder::new();
        let served = builder
            .timer(TokioTimer::new())
            .max_buf_size(MAX_REQUEST)
            .serve_connection(TokioIo::new(stream), service);
        served.with_upgrades().await?;
        let upgrade = upgrade.lock().take();
        futures::future::OptionFuture::from(upgrade).await.transpose()
    };
    match permit.run(async { requests.await.map_err(|error: hyper::Error| error.to_string()) }).await? {
        Some(upgraded) => {
            server.serve(Connection::new(TokioIo::new(upgraded), Role::Server), &remote, permit).await
        }
        None => Ok(()),
    }
}

/// One port serves both TLS and, for this machine's own ranks and tabs, plain text.
async fn open(stream: TcpStream, server: &Server) -> std::io::Result<(Stream, Remote)> {
    let (peer, own) = (stream.peer_addr()?.ip().to_canonical(), stream.local_addr()?.ip().to_canonical());
    let mut first = [0];
    stream.peek(&mut first).await?;
    let identity = server.endpoint.identity.as_ref().filter(|_| first == [TLS_HELLO]);
    let address = (!peer.is_loopback() && peer != own).then_some(peer);
    let remote = Remote { is_tls: identity.is_some(), address };
    Ok((
        if let Some(identity) = identity { identity.accept(stream).await? } else { Stream::Left(stream) },
        remote,
    ))
}

async fn respond(
    server: &Server,
    remote: &Remote,
    upgrade: &Upgrade,
    mut request: Request<Incoming>,
) -> Reply {
    let endpoint = &server.endpoint;
    if remote.address.is_some() && !remote.is_tls && !endpoint.insecure {
        return text(StatusCode::BAD_REQUEST, "From other machines, the hub is reached by https.\n");
    }
    let scheme = if remote.is_tls { "https" } else { "http" };
    let host =
        header(&request, header::HOST).and_then(|host| format!("{scheme}://{host}").parse::<Address>().ok());
    let origin = header(&request, header::ORIGIN).map(str::to_owned);
    let is_socket = request.uri().path().ends_with("/ws");
    // Browsers always name an origin for a socket. Native ranks name none, and may use any of the machine's names.
    let is_allowed = host.is_some_and(|host| match &origin {
        Some(origin) => endpoint.answers_to(&host.hostname) && endpoint.allows(origin, &host),
        None => is_socket || endpoint.answers_to(&host.hostname),
    });
    if !is_allowed {
        return text(
            StatusCode::FORBIDDEN,
            "The hub answers only under its own names, and to pages that it allows.\n",
        );
    }
    if is_socket {
        let Ok(reply) = create_response_with_body(&request, Full::default) else {
            return text(StatusCode::BAD_REQUEST, "This is the hub's WebSocket.\n");
        };
        *upgrade.lock() = Some(hyper::upgrade::on(&mut request));
        return reply;
    }
    if let Some(key) = request.uri().query().and_then(|query| query.strip_prefix("heartbeat=")?.parse().ok())
    {
        server.heartbeat(key);
        return text(StatusCode::OK, "");
    }
    if let Some(ticket) = request.uri().query().and_then(|query| query.strip_prefix("ticket=")) {
        return redeem_ticket(server, remote, ticket);
    }

    // A proxy may pass its path on, or take it off.
    let path = request.uri().path();
    let is_bundled = path.strip_prefix("/webccl/").and_then(webccl_www::bundle).is_some();
    let path = path
        .strip_prefix(&endpoint.public.path)
        .filter(|_| !is_bundled)
        .unwrap_or(path.get(1..).unwrap_or_default());
    // Other programs on this machine share the browser's cookies, and theirs may hold any bytes.
    let lines = request.headers().get_all(header::COOKIE).iter();
    let cookies = lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
    let cookies: Vec<_> = cookies.filter_map(Result::ok).collect();
    let reply = match server.site.get(path, &cookies).await {
        Ok((kind, body)) => reply(StatusCode::OK, kind, body),
        Err(StatusCode::FORBIDDEN) => {
            text(StatusCode::FORBIDDEN, "Open the address that the hub printed first.\n")
        }
        Err(status) => text(status, "Not found.\n"),
    };
    origin.into_iter().fold(reply, |reply, origin| with(reply, header::ACCESS_CONTROL_ALLOW_ORIGIN, &origin))
}

/// Sends a browser on this machine that shows the ticket on to the address with the token, once.
fn redeem_ticket(server: &Server, remote: &Remote, ticket: &str) -> Reply {
    let is_it = |(known, issued): &mut (String, Instant)| {
        remote.address.is_none()
            && issued.elapsed() < TICKET_LIFE
            && known.as_bytes().ct_eq(ticket.as_bytes()).into()
    };
    if server.ticket.lock().take_if(is_it).is_none() {
        return text(StatusCode::FORBIDDEN, "This link is used up. Open the address that the hub printed.\n");
    }
    with(text(StatusCode::SEE_OTHER, ""), header::LOCATION, &format!("./#{}", server.credentials.token))
}

fn header(request: &Request<Incoming>, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn with(mut reply: Reply, name: HeaderName, value: &str) -> Reply {
    reply.headers_mut().extend(HeaderValue::from_str(value).map(|value| (name, value)));
    reply
}

fn text(status: StatusCode, text: &'static str) -> Reply {
    reply(status, "text/plain", text.into())
}

fn reply(status: StatusCode, kind: &str, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = status;
    [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ]
    .into_iter()
    .fold(reply, |reply, (name, value)| with(reply, name, value))
}
