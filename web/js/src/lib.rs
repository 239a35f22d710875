//! What the files in `lib` call. Those are the public interface; the logic is here and below.

#![cfg(target_arch = "wasm32")]

mod buffers;
mod device;
mod elastic;
mod group;
mod options;

use std::pin::{Pin, pin};

use futures::future::select;
use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, future_to_promise};
use webccl_core::group::{Elastic, Group};
use webccl_core::{Error, Result};

pub use crate::buffers::BufferHandle;
pub use crate::device::{DeviceHandle, pause};
pub use crate::elastic::ElasticHandle;
pub use crate::group::GroupHandle;

/// Joins the hub at `url`, unless `stopped` resolves first.
#[wasm_bindgen]
pub fn join(url: String, options: JsValue, stopped: Promise) -> Promise {
    until(stopped, async move {
        let (driver, deadline) = options::start(&url, options, false)?;
        Ok(GroupHandle::new(Group::on(driver, deadline).await?).into())
    })
}

/// Joins the elastic group at `url`, unless `stopped` resolves first.
#[wasm_bindgen(js_name = joinElastic)]
pub fn join_elastic(url: String, options: JsValue, stopped: Promise) -> Promise {
    until(stopped, async move {
        let (driver, deadline) = options::start(&url, options, true)?;
        Ok(ElasticHandle::new(Elastic::on(driver, deadline).await?).into())
    })
}

fn until(stopped: Promise, work: impl Future<Output = Result<JsValue>> + 'static) -> Promise {
    promise(async move {
        let stopped = pin!(async { (JsFuture::from(stopped).await, Err(Error::Closed)).1 });
        select(pin!(work), stopped).await.factor_first().0
    })
}

/// Begins `work` now, so that calls keep their order. It rejects with the arguments of a `WebcclError`.
fn promise(work: impl Future<Output = Result<JsValue>> + 'static) -> Promise {
    fn boxed(mut work: Pin<Box<dyn Future<Output = Result<JsValue>>>>) -> Promise {
        match futures::FutureExt::now_or_never(&mut work) {
            Some(Ok(value)) => Promise::resolve(&value),
            Some(Err(error)) => Promise::reject(&thrown(error)),
            None => future_to_promise(async { work.await.map_err(thrown) }),
        }
    }
    boxed(Box::pin(work))
}

fn thrown(error: Error) -> JsValue {
    let rank = match &error {
        Error::RankLost { rank, .. } | Error::RankFailed { rank, .. } | Error::ClosedEarly { rank, .. } => {
            Some(*rank)
        }
        Error::Deadline { late, .. } => late.first().copied(),
        _ => None,
    };
    Array::of3(&error.kind().into(), &error.to_string().into(), &rank.into()).into()
}

fn to_js(value: &impl serde::Serialize) -> JsValue {
    serde_wasm_bindgen::to_value(value).unwrap_or_default()
}
