//! Reads the options of `join` and of a call.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use js_sys::{Array, Reflect};
use wasm_bindgen::prelude::*;
use webccl_core::arithmetic::{CustomOp, Op, Operator};
use webccl_core::wire::Joining;
use webccl_core::{Collective, Driver, Error, Request};

use crate::BufferHandle;

struct Options(JsValue);

pub fn parse<T: FromStr>(what: &str, name: &str) -> Result<T, String> {
    name.parse().map_err(|_| format!("{name:?} is not {what}"))
}

fn whole(value: &JsValue) -> Option<usize> {
    value.as_f64().filter(|&number| number as usize as f64 == number).map(|number| number as usize)
}

impl Options {
    /// The option `key`, unless it is absent. It must be `what`, which `convert` decides.
    fn get<T>(&self, key: &str, what: &str, convert: fn(&JsValue) -> Option<T>) -> Result<Option<T>, String> {
        let value = Reflect::get(&self.0, &key.into()).unwrap_or_default();
        if value.is_null_or_undefined() {
            return Ok(None);
        }
        convert(&value).map(Some).ok_or_else(|| format!("`{key}` must be {what}"))
    }

    fn text(&self, key: &str) -> Result<Option<String>, String> {
        self.get(key, "a string", JsValue::as_string)
    }

    fn named<T: FromStr>(&self, key: &str, what: &str) -> Result<Option<T>, String> {
        self.text(key)?.map(|name| parse(what, &name)).transpose()
    }

    fn flag(&self, key: &str) -> Result<bool, String> {
        Ok(self.get(key, "true or false", JsValue::as_bool)? == Some(true))
    }

    fn count(&self, key: &str) -> Result<Option<usize>, String> {
        self.get(key, "a whole number", whole)
    }

    fn counts(&self, key: &str) -> Result<Option<Vec<usize>>, String> {
        let convert = |list: &JsValue| {
            list.is_object().then(|| Array::from(list))?.iter().map(|count| whole(&count)).collect()
        };
        self.get(key, "a list of whole numbers", convert)
    }

    fn channels(&self) -> Result<Option<u8>, String> {
        self.get("channels", "from 1 to 16", |value| whole(value)?.try_into().ok())
    }

    fn deadline(&self) -> Result<Option<Duration>, String> {
        let convert = |value: &JsValue| {
            value.as_f64().filter(|&ms| ms > 0.0).map(|ms| Duration::from_millis(ms as u64))
        };
        self.get("deadline", "a positive number of milliseconds", convert)
    }
}

/// Starts a rank with these options. Returns its driver, and the deadline of its calls.
pub fn start(
    url: &str,
    options: JsValue,
    is_elastic: bool,
) -> Result<(Arc<dyn Driver>, Option<Duration>), Error> {
    let (options, mut joining) = (Options(options), Joining::default());
    let mut read = || {
        joining.name = options.text("name")?.unwrap_or_default();
        joining.rank = options.count("rank")?;
        joining.preferences.algorithm = options.named("algorithm", "an algorithm")?;
        joining.preferences.channels = options.channels()?;
        joining.preferences.reproducible = options.flag("reproducible")?;
        joining.is_source = options.flag("source")?;
        let steps = |value: &JsValue| value.as_f64().filter(|&n| n as u64 as f64 == n).map(|n| n as u64);
        joining.steps = options.get("steps", "a whole number", steps)?.unwrap_or(0);
        joining.min_size = is_elastic.then_some(options.count("minSize")?.unwrap_or(1));
        Ok((options.deadline()?, options.flag("insecure")?, options.named("kernels", "host or device")?))
    };
    let (deadline, insecure, kernels) = read().map_err(Error::Setup)?;
    let driver = webccl_web::Driver::start(Some(url), insecure, joining.checked(true)?, kernels)?;
    Ok((Arc::new(driver), deadline))
}

/// Bad options are refused as bad buffers are, so that the call takes its number.
pub fn request(collective: Collective, input: &mut BufferHandle, options: JsValue) -> Request {
    let options = Options(options);
    let read = || {
        let scale = options.get("scale", "a number", JsValue::as_f64)?;
        let operator = match (options.text("op")?, scale, options.text("wgsl")?) {
            (None, ..) => None,
            (Some(name), _, Some(source)) => {
                Some(Operator::Custom(CustomOp::wgsl(&name, input.dtype()?, &source)))
            }
            (_, Some(factor), _) => Some(Op::ScaledSum(factor).into()),
            (Some(name), ..) => Some(parse::<Op>("an operation", &name)?.into()),
        };
        Ok(Request {
            operator,
            root: options.count("root")?,
            tag: options.count("tag")?.unwrap_or(0) as u32,
            counts: options.counts("counts")?,
            receive_counts: options.counts("receiveCounts")?,
            algorithm: options.named("algorithm", "an algorithm")?,
            channels: options.channels()?,
            deadline: options.deadline()?,
            wire: options.named("wire", "exact, bf16 or int8")?.unwrap_or_default(),
            ..Request::new(collective)
        })
    };
    read().unwrap_or_else(|cause| {
        *input = BufferHandle::refused(cause);
        Request::new(collective)
    })
}
