//! A link through the hub, for ranks that cannot reach each other. Both dial the hub, which joins their WebSockets.

use futures::future::BoxFuture;
use webccl_core::LinkKind;
use webccl_core::wire::Route;
use webccl_core::wire::handshake::{self, Purpose};

use super::interface::{Dial, Link, Transport};
use super::{tls, websocket};
use crate::system::socket::{Connection, Stream};

pub struct Relay;

impl Transport for Relay {
    fn name(&self) -> &'static str {
        "relay"
    }

    fn applies(&self, dial: &Dial) -> bool {
        dial.route == Route::Relay
    }

    fn dial<'a>(&'a self, dial: &'a Dial) -> BoxFuture<'a, Result<Link, String>> {
        Box::pin(async {
            let purpose = Purpose::Link(dial.id);
            let connection = dial.dialler.open(&dial.address, handshake::TIMEOUT, true, purpose).await?;
            if dial.address.is_tls {
                tls::link(connection, LinkKind::Relayed)
            } else {
                websocket::link(connection, LinkKind::Relayed)
            }
        })
    }

    fn accept(&self, _: Connection<Stream>, _: LinkKind) -> BoxFuture<'_, Result<Link, String>> {
        Box::pin(async { Err("only the hub relays".into()) })
    }
}
