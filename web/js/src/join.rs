use std::pin::pin;
use std::sync::Arc;

use futures::future::select;
use js_sys::{Object, Promise, TypeError};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use webccl_core::group::{Elastic, Group};
use webccl_core::options::{JoinOptions, OptionError};
use webccl_core::{Error, Result};

use crate::convert::{promise, thrown};
use crate::elastic::ElasticHandle;
use crate::group::GroupHandle;
use crate::options;

/// Joins the hub at `url`, unless `stopped` resolves first. It gives a `GroupHandle` or an `ElasticHandle`.
#[wasm_bindgen]
pub fn join(url: String, is_elastic: bool, options: &Object, stopped: Promise) -> Promise {
    match options::join(options, is_elastic) {
        Err(error @ OptionError::Unknown { .. }) => {
            Promise::reject(&TypeError::new(&error.to_string()).into())
        }
        Err(error) => Promise::reject(&thrown(Error::Setup(error.to_string()))),
        Ok(options) => promise(async move {
            let stopped = pin!(async { (JsFuture::from(stopped).await, Err(Error::Closed)).1 });
            select(pin!(start(&url, options)), stopped).await.factor_first().0
        }),
    }
}

async fn start(url: &str, options: JoinOptions) -> Result<JsValue> {
    let (joining, insecure) = (options.joining().checked(true)?, options.insecure.unwrap_or_default());
    let driver = Arc::new(webccl_web::Driver::start(Some(url), insecure, joining, options.kernels)?);
    Ok(match options.min_size {
        Some(_) => ElasticHandle::new(Elastic::on(driver, options.deadline).await?).into(),
        None => GroupHandle::new(Group::on(driver, options.deadline).await?).into(),
    })
}
