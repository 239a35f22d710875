//! cudarc's slices in calls.

#![allow(unsafe_code)]

use std::borrow::BorrowMut;
use std::mem::replace;
use std::ops::RangeBounds;

use cudarc::driver::{CudaSlice, DevicePtrMut};
use webccl_core::arithmetic::Element;
use webccl_core::memory::{Buffer, Memories};

use crate::buffer::CudaBuffer;
use crate::device::Cuda;
use crate::error::CudaError;

/// A cudarc slice while calls can use it.
///
/// The memory is moved out of the slice, and back when this is dropped. So forgetting this leaves an empty
/// slice, and never a device that writes to memory that was freed.
pub struct Lent<T, S: BorrowMut<CudaSlice<T>>> {
    // The buffer comes first: dropping it waits for the device.
    buffer: CudaBuffer,
    loan: Loan<T, S>,
}

struct Loan<T, S: BorrowMut<CudaSlice<T>>> {
    /// There until the end.
    home: Option<S>,
    memory: Option<CudaSlice<T>>,
}

/// Makes a buffer of a `&mut CudaSlice`, or for a background call of a `CudaSlice`. Calls see all work on
/// the slice that cudarc knows of, and the device has finished when the slice comes back.
///
/// ```no_run
/// use webccl::cuda::cudarc::driver::CudaContext;
/// use webccl::cuda::{Cuda, lend};
/// use webccl::{Group, Op};
///
/// # async fn rank() -> Result<(), Box<dyn std::error::Error>> {
/// let group = Group::from_env().await?;
/// let stream = CudaContext::new(Cuda::open()?.ordinal())?.new_stream()?;
/// let mut gradients = stream.alloc_zeros::<f32>(1000)?;
/// group.all_reduce(lend(&mut gradients), Op::Avg).await?;
/// # Ok(())
/// # }
/// ```
pub fn lend<T: Element, S: BorrowMut<CudaSlice<T>>>(mut home: S) -> Lent<T, S> {
    let slice = home.borrow_mut();
    let buffer = buffer_of(slice).unwrap_or_else(|cause| CudaBuffer(Err(cause)));
    let memory = buffer.0.is_ok().then(|| {
        // SAFETY: an empty slice never uses its address, and the driver ignores a request to free 0.
        let empty = unsafe { slice.stream().upgrade_device_ptr(0, 0) };
        replace(slice, empty)
    });
    Lent { buffer, loan: Loan { home: Some(home), memory } }
}

fn buffer_of<T: Element>(slice: &mut CudaSlice<T>) -> Result<CudaBuffer, String> {
    let (cuda, stream, len) = (Cuda::device(slice.ordinal())?, slice.stream().clone(), slice.len());
    if !cuda.context().is(stream.context().cu_ctx()) {
        return Err("a CUDA slice must be in its device's primary context, as from `CudaContext::new`".into());
    }
    // This makes the slice's stream wait for its readers and writers on others. cudarc keeps a failure of
    // that for the context's next call.
    let (address, _use) = slice.device_ptr_mut(&stream);
    stream.context().check_err().map_err(CudaError::from_driver)?;
    // SAFETY: `stream` keeps its handle alive, and the loan keeps the memory to itself for longer than the
    // buffer lives.
    Ok(unsafe { cuda.raw(T::DTYPE, address, len, stream.cu_stream() as usize) })
}

impl<T, S: BorrowMut<CudaSlice<T>>> Lent<T, S> {
    /// Narrows it to some of its elements.
    pub fn slice(mut self, elements: impl RangeBounds<usize>) -> Self {
        self.buffer = self.buffer.slice(elements);
        self
    }

    /// Gives back what was lent.
    pub fn into_inner(mut self) -> S {
        drop(self.buffer);
        self.loan.end().expect("a loan ends once")
    }
}

impl<T, S: BorrowMut<CudaSlice<T>>> Loan<T, S> {
    fn end(&mut self) -> Option<S> {
        let mut home = self.home.take()?;
        if let Some(memory) = self.memory.take() {
            replace(home.borrow_mut(), memory).leak();
        }
        Some(home)
    }
}

impl<T, S: BorrowMut<CudaSlice<T>>> Drop for Loan<T, S> {
    fn drop(&mut self) {
        self.end();
    }
}

impl<T, S: BorrowMut<CudaSlice<T>> + Send> Buffer for Lent<T, S> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        self.buffer.lend(into)
    }
}
