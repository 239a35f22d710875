//! The browser's driver of a webccl node. Applications use the `webccl` crate, which picks this on wasm32.

#![cfg(target_arch = "wasm32")]

mod driver;
mod pause;
mod socket;

pub use driver::Driver;
use js_sys::Reflect;

/// The page's own address, if it holds a token.
pub fn page_url() -> Option<String> {
    let location = Reflect::get(&js_sys::global(), &"location".into()).ok()?;
    let url = Reflect::get(&location, &"href".into()).ok()?.as_string()?;
    url.contains('#').then_some(url)
}
