use wasm_bindgen::prelude::*;
use web_sys::MessageChannel;

use crate::inbox::Inbox;

/// Lets the browser run its other tasks. A timer would do, but takes a millisecond at least.
pub struct Pause {
    channel: MessageChannel,
    inbox: Inbox,
    _listener: Closure<dyn FnMut()>,
}

impl Pause {
    pub fn new() -> Option<Self> {
        let (channel, inbox) = (MessageChannel::new().ok()?, Inbox::default());
        let sender = inbox.clone();
        let listener = Closure::<dyn FnMut()>::new(move || sender.put(JsValue::NULL));
        channel.port1().set_onmessage(Some(listener.as_ref().unchecked_ref()));
        Some(Self { channel, inbox, _listener: listener })
    }

    pub async fn until_next_task(&self) {
        self.channel.port2().post_message(&JsValue::NULL).ok();
        self.inbox.next().await;
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.channel.port1().set_onmessage(None);
        self.channel.port1().close();
    }
}
