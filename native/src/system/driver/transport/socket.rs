//! A non-blocking TCP socket that both halves of a link can hold.

use std::io::{self, IoSlice, Read, Write};
use std::sync::Arc;

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use parking_lot::Mutex;

use crate::system::socket::Stream;

/// Clones share one file descriptor. The lock is there because mio needs `&mut` to register a socket. It is taken
/// only for a system call, and by one thread at a time.
#[derive(Clone)]
pub struct Socket(Arc<Mutex<TcpStream>>);

impl Socket {
    /// Takes a socket away from tokio.
    pub fn new(stream: tokio::net::TcpStream) -> Result<Self, String> {
        let stream = stream.into_std().map_err(|error| error.to_string())?;
        Ok(Self(Arc::new(Mutex::new(TcpStream::from_std(stream)))))
    }

    /// [`Socket::new`] for a connection's stream, which must have no TLS.
    pub fn plain(stream: Stream) -> Result<Self, String> {
        match stream {
            Stream::Left(stream) => Self::new(stream),
            Stream::Right(_) => Err("the transport does not work over TLS".into()),
        }
    }

    pub fn register(&self, registry: &Registry, token: Token, interest: Interest) -> io::Result<()> {
        registry.register(&mut *self.0.lock(), token, interest)
    }

    /// All that [`ReceiveHalf::watch`](super::ReceiveHalf::watch) has to do for a socket that carries frames.
    pub fn watch(&self, registry: &Registry, token: Token, is_wanted: bool) -> io::Result<()> {
        if is_wanted {
            self.register(registry, token, Interest::READABLE | Interest::WRITABLE)
        } else {
            registry.deregister(&mut *self.0.lock())
        }
    }
}

impl Read for Socket {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.lock().read(into)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        self.0.lock().write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
