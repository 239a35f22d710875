//! The bytes of a link, with or without TLS. Nothing here blocks.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};

use mio::net::TcpStream;
use tokio_rustls::TlsStream;

use crate::system::socket::Stream;

/// rustls reads and writes a few KiB at a time by itself, which would be a system call each.
const TLS_BUFFER: usize = 128 << 10;

pub enum Pipe {
    Plain(TcpStream),
    Tls(BufReader<TcpStream>, Box<rustls::Connection>),
}

impl Pipe {
    /// Takes a stream away from tokio.
    pub fn new(stream: Stream) -> io::Result<Self> {
        let polled = |stream: tokio::net::TcpStream| stream.into_std().map(TcpStream::from_std);
        let (stream, mut tls): (_, rustls::Connection) = match stream {
            Stream::Left(stream) => return Ok(Self::Plain(polled(stream)?)),
            Stream::Right(tls) => match *tls {
                TlsStream::Client(client) => {
                    let (stream, tls) = client.into_inner();
                    (stream, tls.into())
                }
                TlsStream::Server(server) => {
                    let (stream, tls) = server.into_inner();
                    (stream, tls.into())
                }
            },
        };
        tls.set_buffer_limit(Some(TLS_BUFFER));
        Ok(Self::Tls(BufReader::with_capacity(TLS_BUFFER, polled(stream)?), Box::new(tls)))
    }

    pub fn socket(&mut self) -> &mut TcpStream {
        match self {
            Self::Plain(stream) => stream,
            Self::Tls(stream, _) => stream.get_mut(),
        }
    }

    pub fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Self::Tls(stream, tls) = self else { return self.socket().read(into) };
        let mut len = 0;
        while len < into.len() {
            let result = match tls.reader().read(&mut into[len..]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => tls
                    .read_tls(stream)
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

    /// Takes as much of both as it can. If the link is broken, reading from it says so.
    pub fn write(&mut self, first: &[u8], second: &[u8]) -> usize {
        let mut slices = &mut [IoSlice::new(first), IoSlice::new(second)][..];
        let mut len = 0;
        loop {
            self.flush();
            let more = match self {
                Self::Plain(stream) if second.is_empty() => return stream.write(first).unwrap_or(0),
                Self::Plain(stream) => return stream.write_vectored(slices).unwrap_or(0),
                Self::Tls(_, tls) if tls.wants_write() || slices.is_empty() => return len,
                Self::Tls(_, tls) => tls.writer().write_vectored(slices).unwrap_or(0),
            };
            if more == 0 {
                return len;
            }
            len += more;
            IoSlice::advance_slices(&mut slices, more);
        }
    }

    /// Sends on what it has taken and still holds, and says whether any of that went.
    pub fn flush(&mut self) -> bool {
        let Self::Tls(stream, tls) = self else { return false };
        let mut moved = false;
        while tls.wants_write() && matches!(tls.write_tls(stream.get_mut()), Ok(1..)) {
            moved = true;
        }
        moved
    }

    pub fn holds_bytes(&self) -> bool {
        matches!(self, Self::Tls(_, tls) if tls.wants_write())
    }
}
