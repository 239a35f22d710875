//! A link over a WebSocket inside TLS, as between two machines. Only the encryption is here.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_rustls::TlsStream;
use webccl_core::LinkKind;
use webccl_core::wire::Route;

use super::interface::{Dial, Link, Transport};
use super::socket::Socket;
use super::websocket::{self, ByteStream};
use crate::system::socket::{Connection, Stream};

/// rustls reads and writes a few KiB at a time by itself, which would be a system call each.
const BUFFER: usize = 128 << 10;

pub struct Tls;

impl Transport for Tls {
    fn name(&self) -> &'static str {
        "tls"
    }

    fn applies(&self, dial: &Dial) -> bool {
        dial.route != Route::Relay && dial.address.is_tls
    }

    fn dial<'a>(&'a self, dial: &'a Dial) -> BoxFuture<'a, Result<Link, String>> {
        Box::pin(async { link(dial.connect(self).await?, dial.route.socket_kind()) })
    }

    fn accept(&self, connection: Connection<Stream>, kind: LinkKind) -> BoxFuture<'_, Result<Link, String>> {
        Box::pin(async move { link(connection, kind) })
    }
}

/// Makes a link of a connection that has TLS.
pub fn link(Connection { stream, reader, role }: Connection<Stream>, kind: LinkKind) -> Result<Link, String> {
    let Stream::Right(stream) = stream else { return Err("its connection has no TLS".into()) };
    let (stream, mut tls): (_, rustls::Connection) = match *stream {
        TlsStream::Client(client) => {
            let (stream, tls) = client.into_inner();
            (stream, tls.into())
        }
        TlsStream::Server(server) => {
            let (stream, tls) = server.into_inner();
            (stream, tls.into())
        }
    };
    tls.set_buffer_limit(Some(BUFFER));
    let socket = Socket::new(stream)?;
    let session = Session { tls, socket: BufReader::with_capacity(BUFFER, socket.clone()) };
    let stream = Encrypted(Arc::new(Mutex::new(session)));
    Ok(websocket::link_over(Connection { stream, reader, role }, socket, kind))
}

/// Both halves hold the session, since TLS has one state for both directions.
#[derive(Clone)]
struct Encrypted(Arc<Mutex<Session>>);

struct Session {
    tls: rustls::Connection,
    socket: BufReader<Socket>,
}

impl Session {
    fn flush(&mut self) -> bool {
        let mut moved = false;
        while self.tls.wants_write() && matches!(self.tls.write_tls(self.socket.get_mut()), Ok(1..)) {
            moved = true;
        }
        moved
    }
}

impl Read for Encrypted {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Session { tls, socket } = &mut *self.0.lock();
        let mut len = 0;
        while len < into.len() {
            let result = match tls.reader().read(&mut into[len..]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => tls
                    .read_tls(socket)
                    .and_then(|_| tls.process_new_packets().map(|_| 0).map_err(io::Error::other)),
                result => result,
            };
            match result {
                Ok(more) => len += more,
                Err(_) if len > 0 => break,
                Err(error) => return Err(error),
            }
        }
        Ok(len)
    }
}

impl ByteStream for Encrypted {
    fn write_both(&mut self, first: &[u8], second: &[u8]) -> usize {
        let mut session = self.0.lock();
        let mut slices = &mut [IoSlice::new(first), IoSlice::new(second)][..];
        let mut len = 0;
        loop {
            session.flush();
            if session.tls.wants_write() || slices.is_empty() {
                return len;
            }
            let Ok(more @ 1..) = session.tls.writer().write_vectored(slices) else { return len };
            len += more;
            IoSlice::advance_slices(&mut slices, more);
        }
    }

    fn write_buffered(&mut self) -> bool {
        self.0.lock().flush()
    }

    fn has_buffered(&self) -> bool {
        self.0.lock().tls.wants_write()
    }
}
