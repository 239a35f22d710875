//! Passes the properties of JavaScript objects to [`webccl_core::options`], which checks them.

use std::time::Duration;

use js_sys::{Array, Object};
use serde_wasm_bindgen::Deserializer;
use wasm_bindgen::prelude::*;
use webccl_core::arithmetic::DType;
use webccl_core::options::{CallOptions, JoinOptions, Language, OptionError};
use webccl_core::{Collective, Error, Request};

use crate::buffers::BufferHandle;

const LANGUAGE: &Language = &Language::JAVASCRIPT;

pub fn join(object: &Object, is_elastic: bool) -> Result<JoinOptions, OptionError> {
    let mut options = JoinOptions::new(is_elastic);
    properties(object).try_for_each(|(name, value)| options.set(LANGUAGE, &name, value))?;
    Ok(options)
}

/// Bad options make `input` a refused buffer, so that the call still takes its number.
pub fn request(
    collective: Collective,
    input: &mut BufferHandle,
    arguments: &Object,
    options: &Object,
) -> Request {
    // Without a type the buffer is refused already.
    let dtype = input.dtype().unwrap_or(DType::U8);
    let read = || {
        let mut call = CallOptions::new(LANGUAGE, collective);
        properties(arguments).try_for_each(|(name, value)| call.set_argument(&name, value))?;
        properties(options).try_for_each(|(name, value)| call.set(&name, value))?;
        call.into_request(dtype)
    };
    read().unwrap_or_else(|error| {
        *input = BufferHandle::refused(error.to_string());
        Request::new(collective)
    })
}

pub fn deadline(value: JsValue) -> Result<Option<Duration>, Error> {
    let deadline = unless_null(value).map(|value| LANGUAGE.deadline(value));
    deadline.transpose().map_err(|error| Error::Refused(error.to_string()))
}

fn properties(object: &Object) -> impl Iterator<Item = (String, Option<Deserializer>)> {
    Object::entries(object).into_iter().map(|entry| {
        let entry: Array = entry.unchecked_into();
        (entry.get(0).as_string().unwrap_or_default(), unless_null(entry.get(1)))
    })
}

fn unless_null(value: JsValue) -> Option<Deserializer> {
    (!value.is_null_or_undefined()).then(|| value.into())
}
