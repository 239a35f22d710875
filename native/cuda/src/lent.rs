//! cudarc's slices in calls.

use std::borrow::BorrowMut;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, DevicePtrMut};
use webccl_core::arithmetic::Element;
use webccl_core::memory::{Buffer, Memories};

use crate::buffer::Place;
use crate::driver::describe;
use crate::{Cuda, CudaBuffer};

/// A cudarc slice while calls can use it.
///
/// The memory is moved out of the slice, and back when this is dropped. So forgetting a call leaves an
/// empty slice, and never a device that writes to memory that was freed.
pub struct Lent<T: Element + 'static, S: BorrowMut<CudaSlice<T>>> {
    /// There until the slice is given back.
    home: Option<S>,
    /// It owns the memory. An error means that the memory never left its slice.
    buffer: Result<CudaBuffer, String>,
    element: PhantomData<T>,
}

/// Makes a buffer of a `&mut CudaSlice`, or for a background call of a `CudaSlice`. Calls see all work on
/// the slice that cudarc knows of, and when one ends the device has finished.
#[allow(unsafe_code)]
pub fn lend<T: Element + 'static, S: BorrowMut<CudaSlice<T>>>(mut home: S) -> Lent<T, S> {
    let slice = home.borrow_mut();
    let buffer = place(slice).map(|place| {
        // SAFETY: an empty slice never uses its address, and the driver ignores a request to free 0.
        let empty = unsafe { slice.stream().upgrade_device_ptr(0, 0) };
        CudaBuffer::new(T::DTYPE, Arc::new(std::mem::replace(slice, empty)), Ok(place))
    });
    Lent { home: Some(home), buffer, element: PhantomData }
}

#[allow(unsafe_code)]
fn place<T: Element>(slice: &mut CudaSlice<T>) -> Result<Place, String> {
    let (cuda, stream, len) = (Cuda::device(slice.ordinal())?, slice.stream().clone(), slice.len());
    if !cuda.context().is(stream.context().cu_ctx()) {
        return Err("a CUDA slice must be in its device's primary context, as from `CudaContext::new`".into());
    }
    // This makes the slice's stream wait for its readers and writers on others.
    let (address, _use) = slice.device_ptr_mut(&stream);
    // cudarc keeps a failure of that for the context's next call.
    stream.context().check_err().map_err(describe)?;
    // SAFETY: `stream` keeps its handle alive.
    unsafe { cuda.place(T::DTYPE, address, len, stream.cu_stream() as usize) }
}

impl<T: Element + 'static, S: BorrowMut<CudaSlice<T>>> Lent<T, S> {
    /// Narrows it to some of its elements.
    pub fn slice(mut self, elements: impl RangeBounds<usize>) -> Self {
        if let Ok(buffer) = &mut self.buffer {
            *buffer = buffer.slice(elements);
        }
        self
    }

    /// Gives back what was lent.
    pub fn into_inner(mut self) -> S {
        self.give_back().expect("a slice is given back once")
    }

    fn give_back(&mut self) -> Option<S> {
        let mut home = self.home.take()?;
        let owner = std::mem::replace(&mut self.buffer, Err(String::new())).ok().map(CudaBuffer::into_owner);
        // If a forgotten call's batch still holds the memory, it is freed when that batch ends.
        if let Some(slice) = owner.and_then(|owner| Arc::into_inner(owner.downcast().ok()?)) {
            std::mem::replace(home.borrow_mut(), slice).leak();
        }
        Some(home)
    }
}

impl<T: Element + 'static, S: BorrowMut<CudaSlice<T>>> Drop for Lent<T, S> {
    fn drop(&mut self) {
        self.give_back();
    }
}

impl<T: Element + 'static, S: BorrowMut<CudaSlice<T>> + Send> Buffer for Lent<T, S> {
    fn lend<'a>(&'a mut self, into: &mut Memories<'a>) -> Result<(), String> {
        self.buffer.as_mut().map_err(|cause| cause.clone())?.lend(into)
    }
}
