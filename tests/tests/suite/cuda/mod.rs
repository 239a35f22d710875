//! CUDA without a GPU. Calls run on the test double, whose devices 0 and 1 the tests share; a test that
//! holds a device up, breaks it or counts its memory has one of its own.

mod calls;
mod commands;
mod kernels;
mod streams;

use std::sync::Arc;

use webccl::cuda::cudarc::driver::{CudaContext, CudaStream};
use webccl::cuda::{Cuda, CudaBuffer};
use webccl::{DType, Group, Untyped};

fn new_stream(ordinal: usize) -> Arc<CudaStream> {
    CudaContext::new(ordinal).unwrap().new_stream().unwrap()
}

/// Elements on a device, with `offset` guard elements before them and as many after, modulo 3.
struct Guarded {
    whole: CudaBuffer,
    dtype: DType,
    elements: std::ops::Range<usize>,
    size: usize,
}

impl Guarded {
    const GUARD: u8 = 1;

    async fn new(group: &Group, ordinal: usize, dtype: DType, bytes: &[u8], offset: usize) -> Self {
        let guard = |elements: usize| vec![Self::GUARD; elements * dtype.size()];
        let all = [&guard(offset), bytes, &guard(offset % 3)].concat();
        let whole = Cuda::device(ordinal).unwrap().allocate(dtype, all.len() / dtype.size()).unwrap();
        group.broadcast_local(Untyped(dtype, &all), whole.clone()).await.unwrap();
        Self { whole, dtype, elements: offset..offset + bytes.len() / dtype.size(), size: all.len() }
    }

    fn buffer(&self) -> CudaBuffer {
        self.whole.slice(self.elements.clone())
    }

    /// The elements, once the guards have been found intact.
    async fn read(&self, group: &Group) -> Vec<u8> {
        let (mut all, size) = (vec![0_u8; self.size], self.dtype.size());
        group.broadcast_local(self.whole.clone(), Untyped(self.dtype, &mut all)).await.unwrap();
        let bytes = all.drain(self.elements.start * size..self.elements.end * size).collect();
        assert!(all.iter().all(|&byte| byte == Self::GUARD), "bytes beside the range changed: {all:02x?}");
        bytes
    }
}
