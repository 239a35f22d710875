//! The browser's WebSocket as a stream of messages.

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use web_sys::{BinaryType, MessageEvent, WebSocket};
use webccl_core::wire::Address;
use webccl_core::wire::handshake::{self, Credentials, Purpose, TextSocket};

/// A browser cannot pause a socket. What bounds the queue is the ranks' own flow control.
pub struct Socket {
    pub raw: WebSocket,
    events: UnboundedReceiver<MessageEvent>,
    _listener: Closure<dyn FnMut(MessageEvent)>,
}

impl Socket {
    /// Opens a socket and proves the token.
    pub async fn dial(
        address: &Address,
        credentials: &Credentials,
        purpose: Purpose,
    ) -> Result<Self, String> {
        let raw = WebSocket::new(&address.socket()).map_err(|_| "the browser does not allow the socket")?;
        raw.set_binary_type(BinaryType::Arraybuffer);
        let (sender, events) = unbounded();
        let listener = Closure::<dyn FnMut(_)>::new(move |event| drop(sender.unbounded_send(event)));
        for set in [WebSocket::set_onopen, WebSocket::set_onmessage, WebSocket::set_onclose] {
            set(&raw, Some(listener.as_ref().unchecked_ref()));
        }
        let mut socket = Self { raw, events, _listener: listener };
        socket.events.next().await;
        if socket.raw.ready_state() != WebSocket::OPEN {
            return Err(
                "the socket did not open: nothing listens there, or it does not serve this page".into()
            );
        }
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(|_| "the browser has no source of randomness")?;
        handshake::dial(&mut socket, credentials, nonce, None, purpose).await?;
        Ok(socket)
    }

    /// Waits for a message of at most `limit` bytes, and puts it in `into`.
    pub async fn receive(&mut self, limit: usize, into: &mut Vec<u8>) -> Result<(), String> {
        let data = self.events.next().await.map(|event| event.data()).filter(|data| !data.is_undefined());
        let data = data.ok_or("its connection closed")?;
        if let Some(text) = data.as_string() {
            *into = text.into_bytes();
            return Ok(());
        }
        let bytes = Uint8Array::new(&data);
        if bytes.length() as usize > limit {
            return Err(format!("it sent a message of more than {limit} bytes"));
        }
        into.resize(bytes.length() as usize, 0);
        bytes.copy_to(into);
        Ok(())
    }
}

impl TextSocket for Socket {
    async fn send_text(&mut self, text: &str) -> Result<(), String> {
        self.raw.send_with_str(text).map_err(|_| "its connection closed".into())
    }

    async fn receive_text(&mut self) -> Result<Vec<u8>, String> {
        let mut message = Vec::new();
        self.receive(handshake::MAX_MESSAGE, &mut message).await.map(|()| message)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        for set in [WebSocket::set_onopen, WebSocket::set_onmessage, WebSocket::set_onclose] {
            set(&self.raw, None);
        }
        self.raw.close().ok();
    }
}
