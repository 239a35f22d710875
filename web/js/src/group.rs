use js_sys::{Array, Object, Promise};
use wasm_bindgen::prelude::*;
use webccl_core::Error;
use webccl_core::group::{Group, Recovered};
use webccl_core::plan::Choices;

use crate::buffers::{BufferHandle, CallBuffers};
use crate::convert::{promise, thrown, to_js};
use crate::options;

/// What `group.js` wraps.
#[wasm_bindgen]
pub struct GroupHandle(Group);

#[wasm_bindgen]
#[allow(missing_docs, reason = "group.js explains its namesakes")]
impl GroupHandle {
    pub(crate) fn new(group: Group) -> Self {
        Self(group)
    }

    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    pub fn members(&self) -> JsValue {
        to_js(&self.0.members())
    }

    pub fn roster(&self) -> JsValue {
        to_js(&self.0.roster())
    }

    pub fn links(&self) -> JsValue {
        to_js(&self.0.links())
    }

    /// In milliseconds: for each rank, for it and for its link.
    pub fn waits(&self) -> Vec<f64> {
        let waits = self.0.waits().into_iter().flat_map(|waits| [waits.for_rank, waits.for_link]);
        waits.map(|wait| 1e3 * wait.as_secs_f64()).collect()
    }

    pub fn algorithm(&self) -> JsValue {
        to_js(&self.0.preferences().algorithm)
    }

    pub fn call(
        &self,
        collective: &str,
        mut input: BufferHandle,
        output: Option<BufferHandle>,
        arguments: &Object,
        options: &Object,
    ) -> Promise {
        let collective = collective.parse().expect("group.js names a collective");
        let request = options::request(collective, &mut input, arguments, options);
        let pending = self.0.call(request, CallBuffers { input, output }).start();
        promise(async { Ok(to_js(&pending.await?.1)) })
    }

    #[wasm_bindgen(js_name = setDeadline)]
    pub fn set_deadline(&mut self, milliseconds: JsValue) -> Result<(), JsValue> {
        self.0.set_deadline(options::deadline(milliseconds).map_err(thrown)?);
        Ok(())
    }

    pub fn routes(&self, collective: &str, algorithm: &str, channels: u8, arrangement: usize) -> JsValue {
        let routes = || {
            let choices = Choices { algorithm: algorithm.parse().ok()?, channels, arrangement };
            self.0.traffic(collective.parse().ok()?, 0, choices)
        };
        to_js(&routes())
    }

    pub fn split(&self, colour: f64, key: f64) -> Promise {
        let group = self.0.clone();
        promise(async move { Ok(Self(group.split(colour as i64, key as i64).await?).into()) })
    }

    pub fn subgroup(&self, name: &str, ranks: JsValue) -> Result<Self, JsValue> {
        let not_ranks = |_| Error::Refused("`ranks` must be a list of whole numbers".into());
        let ranks = serde_wasm_bindgen::from_value::<Vec<_>>(ranks).map_err(not_ranks);
        ranks.and_then(|ranks| self.0.subgroup(name, &ranks)).map(Self).map_err(thrown)
    }

    pub fn recover(&self) -> Promise {
        let group = self.0.clone();
        promise(async move {
            let Recovered { group, ranks, .. } = group.recover().await?;
            Ok(Array::of2(&Self(group).into(), &to_js(&ranks)).into())
        })
    }

    pub fn abort(&self, cause: &str) {
        self.0.abort(cause);
    }

    pub fn close(&self) -> Promise {
        let group = self.0.clone();
        promise(async { group.close().await.map(|()| JsValue::UNDEFINED) })
    }
}
