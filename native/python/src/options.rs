//! Passes Python's keyword arguments to [`webccl_core::options`], which checks them.

use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyTuple};
use serde::de::value::{Error as ValueError, SeqDeserializer};
use serde::de::{Error as _, Visitor};
use webccl::{Collective, DType, Error, Request};
use webccl_core::options::{CallOptions, JoinOptions, Language, OptionError};

use crate::error::raise;

const LANGUAGE: &Language = &Language::PYTHON;

pub fn request(collective: Collective, dtype: DType, arguments: &Bound<PyDict>) -> PyResult<Request> {
    let mut call = CallOptions::new(LANGUAGE, collective);
    for (name, value) in arguments {
        let name: &str = name.extract()?;
        // A `CustomOp` is a named tuple.
        if name == "op" && value.is_instance_of::<PyTuple>() {
            let (op, wgsl) = value.extract()?;
            call.set_argument("op", Value::of(op)).map_err(value_error)?;
            call.set_argument("wgsl", Value::of(wgsl)).map_err(value_error)?;
        } else {
            call.set_argument(name, Value::of(value)).map_err(value_error)?;
        }
    }
    call.into_request(dtype).map_err(value_error)
}

pub fn join(arguments: &Bound<PyDict>, is_elastic: bool) -> PyResult<JoinOptions> {
    let mut options = JoinOptions::new(is_elastic);
    for (name, value) in arguments {
        options.set(LANGUAGE, name.extract()?, Value::of(value)).map_err(|error| match error {
            OptionError::Unknown { .. } => PyTypeError::new_err(error.to_string()),
            _ => raise(arguments.py(), Error::Setup(error.to_string())),
        })?;
    }
    Ok(options)
}

pub fn deadline(seconds: Bound<PyAny>) -> PyResult<Option<Duration>> {
    Value::of(seconds).map(|value| LANGUAGE.deadline(value)).transpose().map_err(value_error)
}

fn value_error(error: OptionError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// An object as serde reads it. It converts as PyO3 does, so numpy's scalars and arrays are numbers and lists.
struct Value<'py>(Bound<'py, PyAny>);

impl<'py> Value<'py> {
    fn of(object: Bound<'py, PyAny>) -> Option<Self> {
        (!object.is_none()).then_some(Self(object))
    }

    fn extract<T: FromPyObjectOwned<'py>>(&self) -> Result<T, ValueError> {
        self.0.extract().map_err(|_| ValueError::custom("the value has another type"))
    }
}

impl<'de> serde::Deserializer<'de> for Value<'_> {
    type Error = ValueError;

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_bool(self.extract()?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_f64(self.extract()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_str(&self.extract::<PyBackedStr>()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_seq(SeqDeserializer::new(self.extract::<Vec<u64>>()?.into_iter()))
    }

    /// All other options are whole numbers.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_u64(self.extract()?)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 char str bytes byte_buf option unit unit_struct newtype_struct tuple
        tuple_struct map struct enum identifier ignored_any
    }
}
