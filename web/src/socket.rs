//! A WebSocket as a stream of messages, on this thread or in the keeper.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::select;
use js_sys::{Array, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{BinaryType, MessageEvent, WebSocket};
use webccl_core::membership::TICK;
use webccl_core::wire::handshake::{self, Credentials, Purpose, TextSocket};
use webccl_core::wire::{Address, is_loopback};

use crate::inbox::Inbox;
use crate::keeper::{Channel, Keeper, sleep};

/// What every socket of a rank is opened with.
pub struct Dialler {
    pub credentials: Credentials,
    pub insecure: bool,
}

/// It closes when it is dropped. Its inbox gets `true` when it has opened, then messages, then `undefined`.
/// A browser cannot pause a socket, so what bounds the inbox is the ranks' own flow control.
pub enum Socket {
    Here { raw: WebSocket, inbox: Inbox, _listener: Closure<dyn FnMut(MessageEvent)> },
    Kept(Channel),
}

impl Dialler {
    /// Opens a socket within `timeout`, and proves the token. A control socket goes to the keeper, if there is one.
    pub async fn dial(
        &self,
        address: &Address,
        mut purpose: Purpose,
        timeout: Duration,
        keeper: Option<&Rc<Keeper>>,
    ) -> Result<Rc<Socket>, String> {
        if !address.is_tls && !is_loopback(&address.hostname) && !self.insecure {
            return Err(address.plain_text_refusal());
        }
        let (mut nonce, no_randomness) = ([0; 16], |_| "the browser has no source of randomness");
        getrandom::fill(&mut nonce).map_err(no_randomness)?;
        let socket = match (keeper, &mut purpose) {
            (Some(keeper), Purpose::Join(joining)) => {
                let key = joining.heartbeat_key.insert(getrandom::u64().map_err(no_randomness)?);
                let urls = Array::of2(&address.socket().into(), &format!("{address}?heartbeat={key}").into());
                Socket::Kept(keeper.open(&urls))
            }
            _ => Socket::open(&address.socket()).map_err(
                |_| "this runtime has no WebSocket, as Node before 22, or does not allow this one",
            )?,
        };
        // A browser hides why a socket failed.
        if within(timeout, socket.inbox().next()).await?.is_undefined() {
            let certificate = if address.is_tls { ", its certificate is not trusted" } else { "" };
            return Err(format!(
                "nothing listens there{certificate}, or it does not allow this page's origin"
            ));
        }
        within(handshake::TIMEOUT, handshake::dial(&mut &socket, &self.credentials, nonce, None, purpose))
            .await??;
        Ok(Rc::new(socket))
    }
}

/// Counts ticks, so that the time for which this thread is blocked does not count against the other end.
async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T, String> {
    let expiry = pin!(async {
        for _ in 0..timeout.as_millis() as u32 / TICK.as_millis() as u32 {
            sleep(TICK).await;
        }
        Err(format!("no answer in {timeout:?}"))
    });
    select(pin!(async { Ok(work.await) }), expiry).await.factor_first().0
}

/// Node sends no close event after an error.
const LISTENERS: [fn(&WebSocket, Option<&js_sys::Function>); 4] =
    [WebSocket::set_onopen, WebSocket::set_onmessage, WebSocket::set_onerror, WebSocket::set_onclose];

impl Socket {
    fn open(url: &str) -> Result<Self, JsValue> {
        let (raw, inbox) = (WebSocket::new(url)?, Inbox::default());
        raw.set_binary_type(BinaryType::Arraybuffer);
        let listener = Closure::<dyn FnMut(_)>::new({
            let inbox = inbox.clone();
            move |event: MessageEvent| {
                let data = event.data();
                inbox.put(if data.is_undefined() && event.type_() == "open" { JsValue::TRUE } else { data })
            }
        });
        LISTENERS.iter().for_each(|set| set(&raw, Some(listener.as_ref().unchecked_ref())));
        Ok(Self::Here { raw, inbox, _listener: listener })
    }

    fn inbox(&self) -> &Inbox {
        let (Self::Here { inbox, .. } | Self::Kept(Channel { inbox, .. })) = self;
        inbox
    }

    /// If the socket is broken, its inbox says so.
    pub fn send_text(&self, text: &str) {
        match self {
            Self::Here { raw, .. } => drop(raw.send_with_str(text)),
            Self::Kept(channel) => channel.post(&text.into()),
        }
    }

    /// The keeper's sockets carry text only.
    pub fn send_bytes(&self, bytes: &Uint8Array) {
        if let Self::Here { raw, .. } = self {
            raw.send_with_js_u8_array(bytes).ok();
        }
    }

    /// The bytes that have yet to leave. workerd does not say, which reads as none.
    pub fn backlog(&self) -> u32 {
        if let Self::Here { raw, .. } = self { raw.buffered_amount() } else { 0 }
    }

    /// Waits for a message of at most `limit` bytes, and puts it in `into`.
    pub async fn receive(&self, limit: usize, into: &mut Vec<u8>) -> Result<(), String> {
        let data = self.inbox().next().await;
        if data.is_undefined() {
            return Err("its connection closed".into());
        }
        if let Some(text) = data.as_string() {
            *into = text.into_bytes();
            return Ok(());
        }
        let bytes = Uint8Array::new(&data);
        if bytes.length() as usize > limit {
            return Err(format!("it sent a message of more than {limit} bytes"));
        }
        into.clear();
        crate::append(&bytes, into);
        Ok(())
    }
}

impl TextSocket for &Socket {
    async fn send_text(&mut self, text: &str) -> Result<(), String> {
        Socket::send_text(self, text);
        Ok(())
    }

    async fn receive_text(&mut self) -> Result<Vec<u8>, String> {
        let mut message = Vec::new();
        self.receive(handshake::MAX_MESSAGE, &mut message).await.map(|()| message)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        match self {
            Self::Here { raw, .. } => {
                LISTENERS.iter().for_each(|set| set(raw, None));
                raw.close().ok();
            }
            Self::Kept(channel) => channel.post(&JsValue::UNDEFINED),
        }
    }
}
