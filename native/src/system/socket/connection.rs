//! A WebSocket under tokio: for handshakes, control messages and the relay.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use webccl_core::wire::MAX_FRAME;
use webccl_core::wire::handshake::{MAX_MESSAGE, TextSocket};

use super::{Control, Data, HEARTBEAT, OpCode, Reader, Role, push_header};

/// Why a connection failed, when its other end has gone.
pub const CLOSED: &str = "its connection closed";

pub struct Connection<S> {
    pub stream: S,
    pub reader: Reader,
    pub role: Role,
}

impl<S> Connection<S> {
    pub fn new(stream: S, role: Role) -> Self {
        Self { stream, reader: Reader::default(), role }
    }
}

impl<S: AsyncRead + Unpin> Connection<S> {
    /// Safe to cancel.
    async fn read(&mut self, limit: usize) -> Result<(OpCode, Vec<u8>), String> {
        loop {
            if let Some((opcode, payload)) = self.reader.next(limit)? {
                return Ok((opcode, payload.to_vec()));
            }
            match self.stream.read(self.reader.space()).await {
                Ok(0) | Err(_) => return Err(CLOSED.into()),
                Ok(len) => self.reader.filled(len),
            }
        }
    }
}

impl<S: AsyncWrite + Unpin> Connection<S> {
    async fn write(&mut self, opcode: OpCode, payload: &[u8]) -> Result<(), String> {
        let mut header = Vec::new();
        push_header(&mut header, self.role, opcode, payload.len());
        let mut frame = hyper::body::Buf::chain(&header[..], payload);
        let written = self.stream.write_all_buf(&mut frame).await;
        written.and(self.stream.flush().await).map_err(|_| CLOSED.into())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// The next message of at most `limit` bytes.
    pub async fn receive(&mut self, limit: usize) -> Result<Vec<u8>, String> {
        loop {
            match self.read(limit).await? {
                (OpCode::Data(_), message) => return Ok(message),
                (OpCode::Control(Control::Ping), payload) => {
                    self.write(OpCode::Control(Control::Pong), &payload).await?
                }
                (OpCode::Control(_), _) => {}
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> TextSocket for Connection<S> {
    async fn send_text(&mut self, text: &str) -> Result<(), String> {
        self.write(OpCode::Data(Data::Text), text.as_bytes()).await
    }

    async fn receive_text(&mut self) -> Result<Vec<u8>, String> {
        self.receive(MAX_MESSAGE).await
    }
}

/// Passes messages both ways between two clients until one hangs up. It holds one message each way, so
/// a slow receiver slows its sender and nobody else.
pub async fn splice<S: AsyncRead + AsyncWrite>(one: Connection<S>, other: Connection<S>) {
    let [(from_one, to_one), (from_other, to_other)] =
        [one, other].map(|Connection { stream, reader, role }| {
            let (read, write) = tokio::io::split(stream);
            (Connection { stream: read, reader, role }, Connection::new(write, role))
        });
    tokio::select! {
        () = forward(from_one, to_other) => {}
        () = forward(from_other, to_one) => {}
    }
}

async fn forward(mut from: Connection<impl AsyncRead + Unpin>, mut to: Connection<impl AsyncWrite + Unpin>) {
    // A proxy closes a link that stays idle. An unasked-for pong needs no answer.
    let heartbeat = |_| Ok((OpCode::Control(Control::Pong), Vec::new()));
    while let Ok((opcode, payload)) = timeout(HEARTBEAT, from.read(MAX_FRAME)).await.unwrap_or_else(heartbeat)
        && to.write(opcode, &payload).await.is_ok()
    {}
}
