//! What `webccl.js` calls. That file is the public interface; the logic is here and below.

#![cfg(target_arch = "wasm32")]

mod buffers;
mod device;

use std::cell::RefCell;
use std::rc::Rc;
use std::str::FromStr;

use js_sys::Promise;
use serde::Deserialize;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use webccl::{
    Algorithm, Buffers, Collective, CustomOp, Error, Group, Op, Operator, ReducedOn, Request, Settings,
};

pub use crate::buffers::BufferHandle;
pub use crate::device::DeviceHandle;

#[derive(Deserialize)]
struct JoinOptions {
    rank: Option<usize>,
    kernels: Option<ReducedOn>,
    algorithm: Option<Algorithm>,
    channels: Option<u8>,
    reproducible: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallOptions {
    op: Option<String>,
    scale: Option<f64>,
    wgsl: Option<String>,
    root: Option<usize>,
    tag: Option<u32>,
    counts: Option<Vec<usize>>,
    receive_counts: Option<Vec<usize>>,
    algorithm: Option<Algorithm>,
    channels: Option<u8>,
}

fn thrown(error: &Error) -> JsValue {
    let thrown = js_sys::Error::new(&error.to_string());
    thrown.set_name("WebcclError");
    thrown.into()
}

fn parse<T: FromStr>(what: &str, name: &str) -> Result<T, String> {
    name.parse().map_err(|_| format!("{name:?} is not {what}"))
}

/// Joins the hub at `url`.
#[wasm_bindgen]
pub async fn join(url: String, options: JsValue) -> Result<GroupHandle, JsValue> {
    let options: JoinOptions = serde_wasm_bindgen::from_value(options)?;
    let mut settings = Settings::for_url(url);
    (settings.rank, settings.kernels) = (options.rank, options.kernels);
    let preferences = &mut settings.preferences;
    (preferences.algorithm, preferences.channels) = (options.algorithm, options.channels);
    preferences.reproducible = options.reproducible == Some(true);
    Group::with_settings(settings).await.map(GroupHandle::new).map_err(|error| thrown(&error))
}

/// A group, until it is closed.
#[wasm_bindgen]
pub struct GroupHandle(RefCell<Option<Rc<Group>>>);

#[wasm_bindgen]
impl GroupHandle {
    fn new(group: Group) -> Self {
        Self(RefCell::new(Some(Rc::new(group))))
    }

    fn group(&self) -> Result<Rc<Group>, JsValue> {
        self.0.borrow().clone().ok_or_else(|| thrown(&Error::Closed))
    }

    /// This rank's number.
    pub fn rank(&self) -> Result<usize, JsValue> {
        Ok(self.group()?.rank())
    }

    /// The number of ranks.
    pub fn size(&self) -> Result<usize, JsValue> {
        Ok(self.group()?.size())
    }

    /// The algorithm that some rank has forced.
    pub fn algorithm(&self) -> Result<Option<String>, JsValue> {
        Ok(self.group()?.preferences().algorithm.map(|algorithm| algorithm.to_string()))
    }

    /// Starts a call now, in place unless it has an output, and resolves to its statistics.
    pub fn call(
        &self,
        collective: &str,
        input: BufferHandle,
        output: Option<BufferHandle>,
        options: JsValue,
    ) -> Result<Promise, JsValue> {
        let (group, collective) = (self.group()?, parse("a collective", collective)?);
        // Bad options are refused as bad buffers are, so that the call takes its number.
        let (request, input) = match request(collective, &input, options) {
            Ok(request) => (request, input),
            Err(cause) => (Request::new(collective), BufferHandle::refused(cause)),
        };
        Ok(match output {
            Some(output) => start(&group, request, (input, output)),
            None => start(&group, request, input),
        })
    }

    /// Starts a split now, and resolves to the sub-group.
    pub fn split(&self, colour: f64, key: f64) -> Result<Promise, JsValue> {
        let group = self.group()?;
        let mut split = Box::pin(async move { group.split(colour as i64, key as i64).await });
        // The first poll gives it its place among the calls.
        let at_once = futures::FutureExt::now_or_never(&mut split);
        Ok(future_to_promise(async move {
            let result = if let Some(result) = at_once { result } else { split.await };
            result.map(|group| Self::new(group).into()).map_err(|error| thrown(&error))
        }))
    }

    /// Fails the whole group.
    pub fn abort(&self, cause: &str) -> Result<(), JsValue> {
        self.group()?.abort(cause);
        Ok(())
    }

    /// Leaves the group.
    pub fn close(&self) -> Promise {
        // While a split holds the group, it closes when that ends.
        let group = self.0.take().and_then(Rc::into_inner);
        future_to_promise(async move {
            let Some(group) = group else { return Ok(JsValue::UNDEFINED) };
            group.close().await.map(|()| JsValue::UNDEFINED).map_err(|error| thrown(&error))
        })
    }
}

fn request(collective: Collective, input: &BufferHandle, options: JsValue) -> Result<Request, String> {
    let options: CallOptions =
        serde_wasm_bindgen::from_value(options).map_err(|error| format!("an option is wrong: {error}"))?;
    let operator = match (options.op.as_deref(), options.scale, options.wgsl) {
        (None, ..) => None,
        (Some(name), _, Some(source)) => {
            Some(Operator::Custom(CustomOp::wgsl(name, input.dtype()?, &source)))
        }
        (Some("sum"), Some(factor), _) => Some(Op::ScaledSum(factor).into()),
        (Some(name), Some(_), _) => return Err(format!("only a sum can be scaled, not {name}")),
        (Some(name), None, _) => Some(parse::<Op>("an operation", name)?.into()),
    };
    let CallOptions { root, tag, counts, receive_counts, algorithm, channels, .. } = options;
    Ok(Request {
        collective,
        operator,
        root,
        tag: tag.unwrap_or(0),
        counts,
        receive_counts,
        algorithm,
        channels,
        ..Request::new(collective)
    })
}

fn start(group: &Group, request: Request, buffers: impl Buffers + 'static) -> Promise {
    let pending = group.call(request, buffers).start();
    future_to_promise(async move {
        let (_, stats) = pending.await.map_err(|failed| thrown(&failed.error))?;
        Ok(serde_wasm_bindgen::to_value(&stats)?)
    })
}
