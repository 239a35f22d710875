use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::future::{AbortHandle, abortable};
use js_sys::{Array, Object, Promise};
use wasm_bindgen::prelude::*;
use webccl_core::group::{Elastic, Group};
use webccl_core::{Collective, Error, Result};

use crate::buffers::{BufferHandle, CallBuffers};
use crate::convert::{promise, thrown, to_js};
use crate::group::GroupHandle;
use crate::options;

/// What `elastic.js` wraps.
#[wasm_bindgen]
pub struct ElasticHandle(Rc<Slot>);

/// Holds the group between calls, and what JavaScript may read during one.
struct Slot {
    /// Taken for the length of a call.
    idle: Cell<Option<Elastic>>,
    running: Cell<Option<AbortHandle>>,
    /// The group and its steps, as the last call left them.
    latest: RefCell<(Group, u64)>,
}

#[wasm_bindgen]
#[allow(missing_docs, reason = "elastic.js explains its namesakes")]
impl ElasticHandle {
    pub(crate) fn new(elastic: Elastic) -> Self {
        let latest = RefCell::new((elastic.group().clone(), elastic.steps()));
        Self(Rc::new(Slot { idle: Cell::new(Some(elastic)), running: Cell::default(), latest }))
    }

    pub fn group(&self) -> GroupHandle {
        GroupHandle::new(self.0.latest.borrow().0.clone())
    }

    pub fn steps(&self) -> f64 {
        self.0.latest.borrow().1 as f64
    }

    #[wasm_bindgen(js_name = setDeadline)]
    pub fn set_deadline(&self, milliseconds: JsValue) -> Result<(), JsValue> {
        let deadline = options::deadline(milliseconds).map_err(thrown)?;
        let mut elastic = self.0.take().map_err(thrown)?;
        elastic.set_deadline(deadline);
        self.0.put_back(elastic);
        Ok(())
    }

    pub fn sync(&self, state: BufferHandle) -> Promise {
        self.run(async |elastic| Ok(to_js(&elastic.sync(state).await?.newcomers)))
    }

    #[wasm_bindgen(js_name = allReduce)]
    pub fn all_reduce(
        &self,
        mut input: BufferHandle,
        output: Option<BufferHandle>,
        arguments: &Object,
        options: &Object,
    ) -> Promise {
        let request = options::request(Collective::AllReduce, &mut input, arguments, options);
        self.run(async |elastic| {
            let reduced = elastic.all_reduce_as(request, &mut CallBuffers { input, output }).await?;
            Ok(Array::of2(&to_js(&reduced.stats), &to_js(&reduced.contributors)).into())
        })
    }

    /// Drops the running call, if there is one, which takes this rank out of the group.
    pub fn cancel(&self) {
        self.0.running.take().inspect(AbortHandle::abort);
    }

    fn run(&self, call: impl AsyncFnOnce(&mut Elastic) -> Result<JsValue> + 'static) -> Promise {
        let slot = self.0.clone();
        promise(async move {
            let mut elastic = slot.take()?;
            let (call, handle) = abortable(call(&mut elastic));
            slot.running.set(Some(handle));
            let result = call.await.unwrap_or(Err(Error::Closed));
            slot.put_back(elastic);
            result
        })
    }
}

impl Slot {
    fn take(&self) -> Result<Elastic> {
        self.idle.take().ok_or_else(|| Error::Refused("an elastic group takes one call at a time".into()))
    }

    fn put_back(&self, elastic: Elastic) {
        self.latest.replace((elastic.group().clone(), elastic.steps()));
        self.idle.set(Some(elastic));
    }
}
