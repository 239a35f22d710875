//! The hub's HTTP: who may ask, and what for.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::Server;
use crate::socket::{self, Connection, Role};

pub async fn serve(listener: TcpListener, server: Arc<Server>) {
    loop {
        let (stream, server) = (socket::accept(&listener).await, server.clone());
        let service = service_fn(move |request| respond(server.clone(), request));
        // The timer drops connections that send no request.
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades(),
        );
    }
}

async fn respond(
    server: Arc<Server>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let text = |status, text: &'static str| reply(status, "text/plain", text.into());
    if !is_own_site(&request) {
        return Ok(text(
            StatusCode::FORBIDDEN,
            "The hub serves only its own pages, on a loopback address.\n",
        ));
    }
    if request.uri().path() != "/ws" {
        return Ok(match server.site.get(request.uri().path()).await {
            Some((kind, body)) => reply(StatusCode::OK, kind, body),
            None => text(StatusCode::NOT_FOUND, "Not found.\n"),
        });
    }
    let Ok(response) = create_response_with_body(&request, Full::default) else {
        return Ok(text(StatusCode::BAD_REQUEST, "This is the hub's WebSocket.\n"));
    };
    tokio::spawn(async move {
        if let Ok(upgraded) = hyper::upgrade::on(request).await {
            server.serve(Connection::new(TokioIo::new(upgraded), Role::Server)).await;
        }
    });
    Ok(response)
}

/// Any web site can make a browser call a local server, under the site's own name too.
fn is_own_site(request: &Request<Incoming>) -> bool {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(host) = header(HOST).and_then(|host| host.parse::<Authority>().ok()) else { return false };
    let is_loopback = webccl_core::wire::is_loopback(host.host());
    // Browsers always name an origin for a socket. Native ranks name none, and may use any of the host's names.
    match header(ORIGIN) {
        Some(origin) => is_loopback && origin.strip_prefix("http://") == Some(host.as_str()),
        None => is_loopback || request.uri().path() == "/ws",
    }
}

fn reply(status: StatusCode, kind: &'static str, body: Bytes) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    for (name, value) in
        [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
    {
        response.headers_mut().insert(name, hyper::header::HeaderValue::from_static(value));
    }
    response
}
