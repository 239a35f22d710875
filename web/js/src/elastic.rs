use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::future::{AbortHandle, abortable};
use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use webccl_core::group::{Elastic, Group};
use webccl_core::{Collective, Error, Result};

use crate::buffers::CallBuffers;
use crate::{BufferHandle, GroupHandle, options, promise, to_js};

/// What `elastic.js` wraps.
#[wasm_bindgen]
pub struct ElasticHandle(Rc<Shared>);

struct Shared {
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
        Self(Rc::new(Shared { idle: Cell::new(Some(elastic)), running: Cell::default(), latest }))
    }

    pub fn group(&self) -> GroupHandle {
        GroupHandle::new(self.0.latest.borrow().0.clone())
    }

    pub fn steps(&self) -> f64 {
        self.0.latest.borrow().1 as f64
    }

    pub fn sync(&self, state: BufferHandle) -> Promise {
        self.run(async |elastic| Ok(to_js(&elastic.sync(state).await?.newcomers)))
    }

    #[wasm_bindgen(js_name = allReduce)]
    pub fn all_reduce(
        &self,
        mut input: BufferHandle,
        output: Option<BufferHandle>,
        options: JsValue,
    ) -> Promise {
        let request = options::request(Collective::AllReduce, &mut input, options);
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
        let shared = self.0.clone();
        promise(async move {
            let busy = || Error::Refused("an elastic group takes one call at a time".into());
            let mut elastic = shared.idle.take().ok_or_else(busy)?;
            let (call, handle) = abortable(call(&mut elastic));
            shared.running.set(Some(handle));
            let result = call.await.unwrap_or(Err(Error::Closed));
            shared.latest.replace((elastic.group().clone(), elastic.steps()));
            shared.idle.set(Some(elastic));
            result
        })
    }
}
