//! Lets the browser run its other tasks.

use js_sys::Promise;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use web_sys::MessageChannel;

/// Resumes in a task of its own. A timer would do, but those take 4 ms, and a second in a hidden tab.
pub async fn next_task() {
    let Ok(channel) = MessageChannel::new() else { return gloo_timers::future::TimeoutFuture::new(0).await };
    let received = Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
    channel.port2().post_message(&JsValue::NULL).ok();
    JsFuture::from(received).await.ok();
    channel.port1().close();
}
