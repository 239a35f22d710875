//! An open CUDA device, and its compiled kernels.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use webccl_core::arithmetic::Shader;
use webccl_core::memory::{Device, Stages};

use crate::driver::{self, Context, Current, Function};
use crate::error::CudaError;
use crate::kernel::{Nvrtc, Source, Target};
use crate::stages::CudaStages;

/// A CUDA device, in the primary context that the CUDA runtime, PyTorch and cudarc share. Once opened, it
/// and its compiled kernels stay for the life of the process.
///
/// ```
/// use webccl::cuda::{Cuda, CudaError};
///
/// match Cuda::open() {
///     Ok(cuda) => println!("device {} is {}", cuda.ordinal(), cuda.name()),
///     Err(CudaError::NoDriver { .. }) => println!("this rank will use host memory"),
///     Err(error) => eprintln!("{error}"),
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Cuda(&'static OpenDevice);

struct OpenDevice {
    ordinal: usize,
    name: String,
    context: Context,
    compiler: Nvrtc,
    target: Target,
    kernels: Mutex<HashMap<Shader, Function>>,
    submitting: Mutex<()>,
}

/// The core tells devices apart by the address of this handle, so each has just one.
static OPENED: Mutex<BTreeMap<usize, Arc<Cuda>>> = Mutex::new(BTreeMap::new());

impl Cuda {
    /// The number of devices, or why CUDA cannot be used.
    pub fn count() -> Result<usize, CudaError> {
        driver::device_count()
    }

    /// The default device: the first, or under a launcher `LOCAL_RANK` modulo the number of devices.
    pub fn open() -> Result<Self, CudaError> {
        Self::device(webccl_shaders::local_rank()?.unwrap_or(0) % Self::count()?.max(1))
    }

    /// The device with this ordinal, or why it cannot be used.
    pub fn device(ordinal: usize) -> Result<Self, CudaError> {
        let mut opened = OPENED.lock();
        if let Some(cuda) = opened.get(&ordinal) {
            return Ok(**cuda);
        }
        let context = Context::primary(ordinal)?;
        let (compiler, target) = Nvrtc::find(driver::version()?, context.architecture()?)?;
        let device = OpenDevice {
            ordinal,
            name: context.name()?,
            context,
            compiler,
            target,
            kernels: Mutex::default(),
            submitting: Mutex::default(),
        };
        let cuda = Self(Box::leak(Box::new(device)));
        opened.insert(ordinal, Arc::new(cuda));
        Ok(cuda)
    }

    /// Its number among the devices that `CUDA_VISIBLE_DEVICES` leaves.
    pub fn ordinal(self) -> usize {
        self.0.ordinal
    }

    /// Its product name.
    pub fn name(self) -> &'static str {
        &self.0.name
    }

    /// What compiles its kernels, and for what.
    #[doc(hidden)]
    pub fn compiler(self) -> (&'static Nvrtc, Target) {
        (&self.0.compiler, self.0.target)
    }

    pub(crate) fn context(self) -> Context {
        self.0.context
    }

    /// Held while a batch is being queued.
    pub(crate) fn submitting(self) -> MutexGuard<'static, ()> {
        self.0.submitting.lock()
    }

    pub(crate) fn handle(self) -> Arc<dyn Device> {
        OPENED.lock()[&self.0.ordinal].clone()
    }

    /// A variant of the kernel, which is compiled when it is first needed.
    #[allow(unsafe_code)]
    pub(crate) fn kernel(self, current: &Current, shader: &Shader) -> Result<Function, CudaError> {
        let mut kernels = self.0.kernels.lock();
        if let Some(&kernel) = kernels.get(shader) {
            return Ok(kernel);
        }
        let source = Source::print(shader)?;
        let image = self.0.compiler.compile(&source, self.0.target)?;
        // SAFETY: NVRTC has just made it of a printed kernel.
        let kernel = unsafe { Function::load(current, &image, Source::ENTRY_POINT, source.threads) }?;
        kernels.insert(shader.clone(), kernel);
        Ok(kernel)
    }
}

impl Device for Cuda {
    fn stages(&self) -> Result<Box<dyn Stages>, String> {
        Ok(Box::new(CudaStages::new(*self)?))
    }

    /// Each range has an event and bounds of its own, and one copy cannot span two allocations.
    fn joins_ranges(&self) -> bool {
        false
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cuda({}, {:?})", self.0.ordinal, self.0.name)
    }
}
