//! The driver calls that webccl makes, with owners for their handles.
//!
//! These use cudarc's raw layer. Its safe one leaves its context current, which would change the device
//! of a caller that uses the CUDA runtime, and its first stream changes how the caller's slices synchronise.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::LazyLock;

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use crate::error::CudaError;

/// The first version whose NVRTC says what it can compile for.
const OLDEST_VERSION: i32 = 11_020;

fn check(status: CUresult) -> Result<(), CudaError> {
    status.result().map_err(CudaError::from_driver)
}

/// The result of a call that writes it through a pointer.
fn output<T: Default>(call: impl FnOnce(*mut T) -> CUresult) -> Result<T, CudaError> {
    let mut value = T::default();
    check(call(&raw mut value)).map(|()| value)
}

/// Starts the driver, and returns the newest CUDA that it supports, such as 12040. Nothing else here may
/// be called before this has succeeded, since cudarc panics where there is no driver.
pub fn version() -> Result<i32, CudaError> {
    static VERSION: LazyLock<Result<i32, CudaError>> = LazyLock::new(|| {
        let names: &[_] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };
        // SAFETY: these name NVIDIA's driver, which is made to be loaded so.
        let library = names.iter().find_map(|&name| unsafe { libloading::Library::new(name) }.ok());
        let _loaded = library.ok_or(CudaError::NoDriver { names })?;
        // SAFETY: it writes one integer.
        let version = output(|version| unsafe { sys::cuDriverGetVersion(version) })?;
        if version < OLDEST_VERSION {
            return Err(CudaError::OldDriver);
        }
        result::init().map(|()| version).map_err(CudaError::from_driver)
    });
    VERSION.clone()
}

pub fn device_count() -> Result<usize, CudaError> {
    version()?;
    result::device::get_count().map(|count| count as usize).map_err(CudaError::from_driver)
}

/// A device's primary context, which the CUDA runtime and cudarc use too. It is never released.
#[derive(Clone, Copy)]
pub struct Context {
    handle: sys::CUcontext,
    device: sys::CUdevice,
}

/// A context while it is this thread's current one.
pub struct Current(Context, PhantomData<*const ()>);

impl Context {
    pub fn primary(ordinal: usize) -> Result<Self, CudaError> {
        let count = device_count()?;
        if ordinal >= count {
            return Err(CudaError::NoSuchDevice { ordinal, count });
        }
        let device = result::device::get(ordinal as i32).map_err(CudaError::from_driver)?;
        // SAFETY: the device came from the driver.
        let handle = unsafe { result::primary_ctx::retain(device) }.map_err(CudaError::from_driver)?;
        Ok(Self { handle, device })
    }

    pub fn is(self, handle: sys::CUcontext) -> bool {
        self.handle == handle
    }

    pub fn name(self) -> Result<String, CudaError> {
        result::device::get_name(self.device).map_err(CudaError::from_driver)
    }

    /// The compute capability as NVRTC writes it: 90 for 9.0.
    pub fn architecture(self) -> Result<i32, CudaError> {
        let get = |attribute| {
            // SAFETY: the device came from the driver.
            unsafe { result::device::get_attribute(self.device, attribute) }.map_err(CudaError::from_driver)
        };
        Ok(10 * get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
    }

    /// Makes it current until the guard is dropped, and then the one that was before.
    pub fn enter(self) -> Result<Current, CudaError> {
        // SAFETY: the context lives as long as the process.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.handle) })?;
        Ok(Current(self, PhantomData))
    }

    /// Waits for all work on the device.
    pub fn synchronize(self) {
        // SAFETY: it takes no arguments.
        self.tidy(|| unsafe { sys::cuCtxSynchronize() });
    }

    /// Makes a call that fails only once the context is broken, when no work runs and later calls say so.
    fn tidy(self, call: impl FnOnce() -> CUresult) {
        if let Ok(_current) = self.enter() {
            call();
        }
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: it undoes this guard's push, on the same thread.
        output(|popped| unsafe { sys::cuCtxPopCurrent_v2(popped) }).ok();
    }
}

impl Current {
    /// The ordinal of the device that an address belongs to, if the driver knows the address.
    pub fn device_of(&self, address: u64) -> Option<usize> {
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
        // SAFETY: this attribute is one integer, and the address is only looked up.
        let ordinal = output::<i32>(|ordinal| unsafe {
            sys::cuPointerGetAttribute(ordinal.cast(), attribute, address)
        });
        ordinal.ok()?.try_into().ok()
    }

    /// An event that completes after all that a caller's stream holds now.
    ///
    /// # Safety
    /// The stream is alive, or is one of the default streams.
    pub unsafe fn mark(&self, stream: sys::CUstream) -> Result<Event, String> {
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the caller vouches for the stream.
        check(unsafe { sys::cuStreamIsCapturing(stream, &raw mut status) })?;
        if status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
            return Err("a call cannot be captured in a CUDA graph".into());
        }
        let event = Event::new(self)?;
        // SAFETY: likewise.
        check(unsafe { sys::cuEventRecord(event.1, stream) })?;
        Ok(event)
    }
}

pub struct Event(Context, sys::CUevent);

impl Event {
    pub fn new(current: &Current) -> Result<Self, CudaError> {
        let handle = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)
            .map_err(CudaError::from_driver)?;
        Ok(Self(current.0, handle))
    }

    /// Whether the work before it has ended. A failure of any work in the context shows here.
    pub fn is_complete(&self, _: &Current) -> Result<bool, CudaError> {
        // SAFETY: this owns the event.
        match unsafe { sys::cuEventQuery(self.1) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check(status).map(|()| true),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this owns the event, and waits that are queued on it outlive it.
        self.0.tidy(|| unsafe { sys::cuEventDestroy_v2(self.1) });
    }
}

/// Dropping it waits for its work.
pub struct Stream(Context, sys::CUstream);

impl Stream {
    /// A stream that does not wait for the default one, and whose kernels go ahead of the caller's, since
    /// other ranks wait for them.
    pub fn new(current: &Current) -> Result<Self, CudaError> {
        // SAFETY: it writes two integers.
        let first = output(|first| unsafe { sys::cuCtxGetStreamPriorityRange(&mut 0, first) })?;
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: it writes one handle.
        let handle = output(|handle| unsafe { sys::cuStreamCreateWithPriority(handle, flags, first) })?;
        Ok(Self(current.0, handle))
    }

    pub fn record(&self, _: &Current, event: &Event) -> Result<(), CudaError> {
        // SAFETY: both handles are alive.
        check(unsafe { sys::cuEventRecord(event.1, self.1) })
    }

    /// Holds later work until what the event was last recorded after has ended.
    pub fn wait(&self, _: &Current, event: &Event) -> Result<(), CudaError> {
        // SAFETY: both handles are alive.
        check(unsafe { sys::cuStreamWaitEvent(self.1, event.1, 0) })
    }

    /// Queues a copy between device or pinned memory, which share one address space.
    ///
    /// # Safety
    /// Both ranges stay allocated until the copy has ended, and the host leaves them alone till then.
    pub unsafe fn copy(&self, _: &Current, from: u64, to: u64, len: u64) -> Result<(), CudaError> {
        // SAFETY: the caller vouches for the ranges.
        check(unsafe { sys::cuMemcpyAsync(to, from, len as usize, self.1) })
    }

    /// Queues one of webccl's kernels, which keep within the buffer that they are given.
    ///
    /// # Safety
    /// `work` stays allocated until the kernel has ended.
    pub unsafe fn launch(
        &self,
        _: &Current,
        kernel: Function,
        blocks: u32,
        work: &DeviceBytes,
    ) -> Result<(), CudaError> {
        let (mut address, mut words) = (work.address, (work.len / 4) as u32);
        let mut arguments: [*mut c_void; 2] = [(&raw mut address).cast(), (&raw mut words).cast()];
        let (Function { handle, threads }, arguments) = (kernel, arguments.as_mut_ptr());
        // SAFETY: these are the printed kernel's two parameters, and the driver copies them at once.
        check(unsafe {
            sys::cuLaunchKernel(handle, blocks, 1, 1, threads, 1, 1, 0, self.1, arguments, null_mut())
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this owns the stream.
        self.0.tidy(|| unsafe {
            sys::cuStreamSynchronize(self.1);
            sys::cuStreamDestroy_v2(self.1)
        });
    }
}

/// A loaded kernel. Its module is never unloaded.
#[derive(Clone, Copy)]
pub struct Function {
    handle: sys::CUfunction,
    threads: u32,
}

impl Function {
    /// # Safety
    /// `image` is what NVRTC made of a printed kernel.
    pub unsafe fn load(_: &Current, image: &[u8], name: &CStr, threads: u32) -> Result<Self, CudaError> {
        // SAFETY: the caller vouches for the image.
        let module = output(|module| unsafe { sys::cuModuleLoadData(module, image.as_ptr().cast()) })?;
        // SAFETY: the module has just been loaded.
        let handle = output(|handle| unsafe { sys::cuModuleGetFunction(handle, module, name.as_ptr()) })?;
        Ok(Self { handle, threads })
    }
}

pub struct DeviceBytes {
    context: Context,
    address: u64,
    len: usize,
}

impl DeviceBytes {
    pub fn new(current: &Current, len: usize) -> Result<Self, CudaError> {
        // SAFETY: it writes one address. The driver refuses a size of 0.
        let address = output(|address| unsafe { sys::cuMemAlloc_v2(address, len.max(1)) })?;
        Ok(Self { context: current.0, address, len })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.len as u64
    }
}

impl Drop for DeviceBytes {
    fn drop(&mut self) {
        // SAFETY: this owns the memory, and whoever queued work on it has waited for that.
        self.context.tidy(|| unsafe { sys::cuMemFree_v2(self.address) });
    }
}

/// Host memory that the device can copy to and from while the host does something else.
pub struct PinnedBytes(Context, *mut [u8]);

impl PinnedBytes {
    pub fn new(current: &Current, len: usize) -> Result<Self, CudaError> {
        // SAFETY: it writes one pointer. Without flags the memory is cached, and so quick to read.
        let start = output(|start| unsafe { sys::cuMemHostAlloc(start, len, 0) })?.cast::<u8>();
        // SAFETY: these are the bytes just allocated.
        unsafe { start.write_bytes(0, len) };
        Ok(Self(current.0, std::ptr::slice_from_raw_parts_mut(start, len)))
    }

    pub fn address(&self) -> u64 {
        self.1.expose_provenance() as u64
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: this owns the bytes, and `Stream::copy` requires that no copy is using them.
        unsafe { &mut *self.1 }
    }
}

impl Drop for PinnedBytes {
    fn drop(&mut self) {
        // SAFETY: this owns the memory, and whoever queued work on it has waited for that.
        self.0.tidy(|| unsafe { sys::cuMemFreeHost(self.1.cast()) });
    }
}

macro_rules! thread_safe {
    ($($handle:ty),*) => {$(
        // SAFETY: the driver's handles belong to a context, not to a thread, and its calls take locks.
        unsafe impl Send for $handle {}
        // SAFETY: likewise.
        unsafe impl Sync for $handle {}
    )*};
}

thread_safe!(Context, Event, Stream, Function, PinnedBytes);
