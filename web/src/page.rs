//! What a page offers, where there is one.

use js_sys::{Function, Object, Promise, Reflect};
use wasm_bindgen::prelude::*;
use webccl_core::wire::Address;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    pub fn milliseconds() -> f64;
    #[wasm_bindgen(js_namespace = ["navigator", "locks"], js_name = request, catch)]
    fn request_lock(name: &str, options: &Object, work: &JsValue) -> Result<JsValue, JsValue>;
}

fn location(part: &str) -> Option<String> {
    let location = Reflect::get(&js_sys::global(), &"location".into()).ok()?;
    Reflect::get(&location, &part.into()).ok()?.as_string()
}

/// The page's own address, if it holds a token.
pub fn page_url() -> Option<String> {
    location("href").filter(|url| url.contains('#'))
}

pub fn was_served_by(hub: &Address) -> bool {
    location("origin") == Some(hub.origin())
}

/// Whether this is a browser's page or worker, and not Node, Deno or an edge runtime.
pub fn is_browser() -> bool {
    Reflect::has(&js_sys::global(), &"XMLHttpRequest".into()) == Ok(true)
}

/// A Web Lock, whose holder a browser does not freeze in the background. An open socket is not enough.
pub struct Awake(Function);

impl Awake {
    pub fn hold() -> Option<Self> {
        let mut release = None;
        let released = Promise::new(&mut |resolve, _| release = Some(resolve));
        let options = Object::new();
        Reflect::set(&options, &"mode".into(), &"shared".into()).ok()?;
        request_lock("webccl", &options, &Closure::once_into_js(move || released)).ok()?;
        release.map(Self)
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.0.call0(&JsValue::NULL).ok();
    }
}
