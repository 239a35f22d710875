//! The page's own GPUDevice as a device. wgpu cannot adopt one, so `stages.js` makes the few calls.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use js_sys::{Array, Function, Object, Promise, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use webccl_core::arithmetic::Shader;
use webccl_core::memory::{Batch, Device, Spot, Stages, Transfer};

#[wasm_bindgen]
extern "C" {
    type JsStages;
    #[wasm_bindgen(method, getter, js_name = isEmulated)]
    fn is_emulated(this: &JsStages) -> bool;
    #[wasm_bindgen(method, catch)]
    fn upload(this: &JsStages, stage: usize, offset: u32, bytes: &[u8]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn compile(this: &JsStages, code: &str, constants: &Object) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn submit(
        this: &JsStages,
        stage: usize,
        before: &Array,
        pipeline: &JsValue,
        workgroups: u32,
        after: &Array,
        downloaded: u32,
    ) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method)]
    fn release(this: &JsStages, stage: usize);
    #[wasm_bindgen(method)]
    fn destroy(this: &JsStages);
}

fn describe(error: JsValue) -> String {
    let message = Reflect::get(&error, &"message".into()).ok().and_then(|message| message.as_string());
    format!("the GPU reported: {}", message.unwrap_or_default())
}

/// A millisecond, for `stages.js`, whose own timers would be slowed down in a hidden tab.
#[wasm_bindgen]
pub fn pause() -> Promise {
    crate::convert::promise(async {
        webccl_web::sleep(std::time::Duration::from_millis(1)).await;
        Ok(JsValue::UNDEFINED)
    })
}

/// A GPUDevice.
#[wasm_bindgen]
pub struct DeviceHandle(Arc<PageDevice>);

#[wasm_bindgen]
impl DeviceHandle {
    /// `make_stages` takes the number of stages and the sizes of a work and a download buffer.
    #[wasm_bindgen(constructor)]
    pub fn new(make_stages: Function) -> Self {
        Self(Arc::new(PageDevice(make_stages)))
    }

    pub(crate) fn device(&self) -> Arc<dyn Device> {
        self.0.clone()
    }
}

struct PageDevice(Function);

impl Device for PageDevice {
    fn stages(&self) -> Result<Box<dyn Stages>, String> {
        let js = self.0.call3(
            &JsValue::NULL,
            &Batch::STAGES.into(),
            &Batch::WORK_BYTES.into(),
            &Batch::TRANSFER_BYTES.into(),
        );
        Ok(Box::new(PageStages {
            js: js.map_err(describe)?.unchecked_into(),
            pipelines: Vec::new(),
            batches: Default::default(),
        }))
    }
}

struct PageStages {
    js: JsStages,
    pipelines: Vec<(Shader, JsValue)>,
    batches: [Option<Submitted>; Batch::STAGES],
}

enum Submitted {
    Running(send_wrapper::SendWrapper<JsFuture>),
    Downloaded(Uint8Array),
}

impl PageStages {
    fn pipeline(&mut self, shader: &Shader) -> Result<JsValue, JsValue> {
        if let Some((_, pipeline)) = self.pipelines.iter().find(|(known, _)| known == shader) {
            return Ok(pipeline.clone());
        }
        let constants = Object::new();
        for (name, value) in webccl_shaders::constants(shader) {
            Reflect::set(&constants, &name.into(), &value.into())?;
        }
        let pipeline = self.js.compile(&webccl_shaders::source(shader), &constants)?;
        self.pipelines.push((shader.clone(), pipeline.clone()));
        Ok(pipeline)
    }
}

/// Each copy as `[from, offset, to, offset, length]`, where a buffer is the caller's, "work" or "download".
fn copies(transfers: &[Transfer]) -> Array {
    let spot = |spot: &Spot| match spot {
        Spot::Caller(buffer, offset) => {
            [buffer.downcast_ref().cloned().unwrap_or_default(), (*offset as f64).into()]
        }
        Spot::Work(offset) => ["work".into(), (*offset).into()],
        Spot::Download(offset) => ["download".into(), (*offset).into()],
    };
    let copy = |Transfer { from, to, len }: &Transfer| {
        spot(from).into_iter().chain(spot(to)).chain([JsValue::from(*len)]).collect::<Array>()
    };
    transfers.iter().map(copy).collect()
}

impl Stages for PageStages {
    fn workgroup_bytes(&self) -> u32 {
        if self.js.is_emulated() { Batch::EMULATED_WORKGROUP_BYTES } else { Batch::WORKGROUP_BYTES }
    }

    fn upload(&mut self, stage: usize, offset: u32, bytes: &[u8]) -> Result<(), String> {
        self.js.upload(stage, offset, bytes).map_err(describe)
    }

    fn submit(&mut self, stage: usize, batch: &Batch) -> Result<(), String> {
        let shader = batch.shader.as_ref().filter(|_| batch.workgroups > 0);
        let pipeline =
            shader.map_or(Ok(JsValue::UNDEFINED), |shader| self.pipeline(shader)).map_err(describe)?;
        let done = self.js.submit(
            stage,
            &copies(&batch.before),
            &pipeline,
            batch.workgroups,
            &copies(&batch.after),
            batch.downloaded,
        );
        self.batches[stage] =
            Some(Submitted::Running(send_wrapper::SendWrapper::new(done.map_err(describe)?.into())));
        Ok(())
    }

    fn poll(&mut self, stage: usize, waker: &Waker) -> Poll<Result<(), String>> {
        if let Some(Submitted::Running(done)) = &mut self.batches[stage] {
            let bytes = std::task::ready!(Pin::new(&mut **done).poll(&mut Context::from_waker(waker)))
                .map_err(describe)?;
            self.batches[stage] = Some(Submitted::Downloaded(bytes.unchecked_into()));
        }
        Poll::Ready(Ok(()))
    }

    fn download(&mut self, stage: usize, offset: u32, len: u32, into: &mut Vec<u8>) -> Result<(), String> {
        match &self.batches[stage] {
            // Losing the device detaches what was mapped.
            Some(Submitted::Downloaded(bytes)) if bytes.length() >= offset + len => {
                webccl_web::append(&bytes.subarray(offset, offset + len), into)
            }
            _ => return Err("the GPU device was lost".into()),
        }
        Ok(())
    }

    fn release(&mut self, stage: usize) {
        self.batches[stage] = None;
        self.js.release(stage);
    }
}

impl Drop for PageStages {
    fn drop(&mut self) {
        self.js.destroy();
    }
}
