//! Typed arrays and GPUBuffers as buffers of a call.

use std::sync::Arc;

use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use webccl_core::arithmetic::DType;
use webccl_core::memory::{Buffer, Buffers, Copied, DeviceMemory, Fused, Memories, Memory, Region};
use webccl_web::append;

use crate::device::DeviceHandle;

/// A buffer, or why what the caller passed is none.
#[wasm_bindgen]
pub struct BufferHandle(Result<(DType, Kind), String>);

enum Kind {
    Array(Array),
    Gpu(DeviceMemory),
    List(Fused<BufferHandle>),
}

/// It is copied a segment at a time: WebAssembly memory never shrinks, so the whole must not enter it.
struct Array {
    bytes: Uint8Array,
    /// As it was when the call began.
    len: u64,
    region: Region,
}

#[wasm_bindgen]
impl BufferHandle {
    /// The bytes of a typed array. `allocation` numbers its ArrayBuffer.
    pub fn array(dtype: &str, bytes: Uint8Array, allocation: f64) -> Self {
        Self(parse_dtype(dtype).and_then(|dtype| {
            let (start, len) = (u64::from(bytes.byte_offset()), u64::from(bytes.length()));
            if !len.is_multiple_of(dtype.size() as u64) {
                return Err(format!("{len} bytes are not whole {dtype} elements"));
            }
            Ok((
                dtype,
                Kind::Array(Array { bytes, len, region: Region::new(allocation as u64, start..start + len) }),
            ))
        }))
    }

    /// Elements of a GPUBuffer of `size` bytes. `allocation` numbers it.
    pub fn gpu(
        dtype: &str,
        device: &DeviceHandle,
        buffer: JsValue,
        allocation: f64,
        size: f64,
        offset: f64,
        count: Option<f64>,
    ) -> Self {
        Self(parse_dtype(dtype).and_then(|dtype| {
            if [offset, count.unwrap_or(0.0)].iter().any(|number| *number < 0.0 || number.fract() != 0.0) {
                return Err("a GPU buffer's offset and count must be whole numbers of elements".into());
            }
            let elements = (offset as u64, count.map(|count| (offset + count) as u64));
            let region = Region::of_elements(allocation as u64, size as u64, dtype, elements)?;
            Ok((dtype, Kind::Gpu(DeviceMemory::new(device.device(), Arc::new(buffer), region))))
        }))
    }

    /// Several buffers as one.
    pub fn list(parts: Vec<BufferHandle>) -> Self {
        let dtype = parts.first().map_or_else(|| Err("the list of buffers is empty".into()), Self::dtype);
        Self(dtype.map(|dtype| (dtype, Kind::List(Fused::new(parts)))))
    }

    /// Makes the call that gets it fail with `cause`.
    pub fn refused(cause: String) -> Self {
        Self(Err(cause))
    }

    pub(crate) fn dtype(&self) -> Result<DType, String> {
        self.0.as_ref().map(|&(dtype, _)| dtype).map_err(String::clone)
    }
}

fn parse_dtype(name: &str) -> Result<DType, String> {
    name.parse().map_err(|_| format!("{name:?} is not a type"))
}

impl Buffer for BufferHandle {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        match self.0.as_mut().map_err(|cause| cause.clone())? {
            (dtype, Kind::Array(array)) => {
                into.push(Memory::copied(*dtype, array.len / dtype.size() as u64, array))
            }
            (dtype, Kind::Gpu(memory)) => into.push(Memory::device(*dtype, memory)),
            (_, Kind::List(list)) => list.lend(into)?,
        }
        Ok(())
    }

    fn parts(&mut self) -> Option<Vec<&mut dyn Buffer>> {
        if let Ok((_, Kind::List(list))) = &mut self.0 { list.parts() } else { None }
    }
}

/// In place unless it has an output.
pub struct CallBuffers {
    pub input: BufferHandle,
    pub output: Option<BufferHandle>,
}

impl Buffers for CallBuffers {
    fn lend_all<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<usize, String> {
        self.input.lend(into)?;
        let outputs = into.len();
        self.output.as_mut().map_or(Ok(0), |output| output.lend(into).map(|()| outputs))
    }
}

impl Array {
    fn part(&self, offset: u64, len: usize) -> Result<Uint8Array, String> {
        if u64::from(self.bytes.length()) != self.len {
            return Err("an array was detached or shrunk during the call".into());
        }
        Ok(self.bytes.subarray(offset as u32, offset as u32 + len as u32))
    }
}

impl Copied for Array {
    fn read(&mut self, offset: u64, len: usize, into: &mut Vec<u8>) -> Result<(), String> {
        self.part(offset, len).map(|part| append(&part, into))
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), String> {
        self.part(offset, bytes.len()).map(|part| part.copy_from(bytes))
    }

    fn regions(&mut self, into: &mut Vec<Region>) {
        into.push(self.region.clone());
    }
}
