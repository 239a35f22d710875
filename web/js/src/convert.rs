//! Turns Rust's futures, errors and values into JavaScript's.

use std::pin::Pin;

use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use webccl_core::{Error, Result};

/// Begins `work` now, so that calls keep their order. It rejects with what [`thrown`] gives.
pub fn promise(work: impl Future<Output = Result<JsValue>> + 'static) -> Promise {
    fn boxed(mut work: Pin<Box<dyn Future<Output = Result<JsValue>>>>) -> Promise {
        match futures::FutureExt::now_or_never(&mut work) {
            Some(Ok(value)) => Promise::resolve(&value),
            Some(Err(error)) => Promise::reject(&thrown(error)),
            None => future_to_promise(async { work.await.map_err(thrown) }),
        }
    }
    boxed(Box::pin(work))
}

/// The arguments of a `WebcclError`.
pub fn thrown(error: Error) -> JsValue {
    Array::of3(&error.kind().into(), &error.to_string().into(), &error.rank().into()).into()
}

pub fn to_js(value: &impl serde::Serialize) -> JsValue {
    serde_wasm_bindgen::to_value(value).unwrap_or_default()
}
