//! NVIDIA's run-time compiler. cudarc's binding looks only for the version that it was built for, whereas
//! the right one is whichever the machine or the calling program has.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use libloading::Library;

use super::Source;
use crate::error::CudaError;

type Program = *mut c_void;

/// A loaded NVRTC.
pub struct Nvrtc {
    library: &'static Library,
    /// Major and minor.
    pub version: (i32, i32),
    architectures: Vec<c_int>,
}

/// What to compile for: an architecture, such as 90 for compute capability 9.0.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Target {
    /// Machine code, which every driver of the compiler's major version loads.
    Cubin(i32),
    /// Text that the driver compiles for this or a later architecture, unless it is older than the compiler.
    Ptx(i32),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin(architecture) => write!(f, "sm_{architecture}"),
            Self::Ptx(architecture) => write!(f, "compute_{architecture}"),
        }
    }
}

/// Calls a function of the library, whose parameters have the types given.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),*) => {{
        let name: &str = $name;
        // SAFETY: each use follows the function's declaration in nvrtc.h, and sizes buffers as NVRTC said.
        let status = unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name).map(|call| call($($argument),*)) };
        match status {
            Ok(0) => Ok(()),
            Ok(status) => Err(CudaError::Nvrtc(format!("{name} failed with status {status}"))),
            Err(_) => Err(CudaError::Nvrtc(format!("it has no {name}"))),
        }
    }};
}

/// Where NVRTC may be, for a driver that loads code of CUDA `newest` and before. A bare name also finds
/// the copy that the process has loaded already, such as PyTorch's.
fn candidates(newest: i32) -> Vec<PathBuf> {
    let name = |major| match (cfg!(windows), major) {
        (true, 11) => "nvrtc64_112_0.dll".into(),
        (true, _) => format!("nvrtc64_{major}0_0.dll"),
        (false, 11) => "libnvrtc.so.11.2".into(),
        (false, _) => format!("libnvrtc.so.{major}"),
    };
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let toolkits =
        toolkits.filter(|toolkit| toolkit.is_absolute()).chain(cfg!(unix).then(|| "/usr/local/cuda".into()));
    let folders = toolkits.map(|toolkit| toolkit.join(if cfg!(windows) { "bin" } else { "lib64" }));
    let folders = [PathBuf::new()].into_iter().chain(folders);
    folders.flat_map(|folder| (11..=newest).rev().map(move |major| folder.join(name(major)))).collect()
}

impl Nvrtc {
    /// Loads the library at `path`. It stays loaded.
    ///
    /// # Safety
    /// `path` names NVRTC. Loading runs the library's code, and its functions are called as nvrtc.h declares them.
    pub unsafe fn load(path: &Path) -> Result<Self, CudaError> {
        // SAFETY: the caller vouches for the library.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            CudaError::Nvrtc(std::error::Error::source(&error).unwrap_or(&error).to_string())
        })?;
        let library = &*Box::leak(Box::new(library));
        let (mut version, mut count) = ((0, 0), 0);
        call!(library, "nvrtcVersion", &raw mut version.0 => *mut c_int, &raw mut version.1 => *mut c_int)?;
        call!(library, "nvrtcGetNumSupportedArchs", &raw mut count => *mut c_int)?;
        let mut architectures = vec![0; count as usize];
        call!(library, "nvrtcGetSupportedArchs", architectures.as_mut_ptr() => *mut c_int)?;
        Ok(Self { library, version, architectures })
    }

    /// The best that it can make for a device: machine code, or for one that is newer than itself, PTX.
    pub fn target(&self, architecture: i32) -> Option<Target> {
        let nearest = self.architectures.iter().copied().filter(|&known| known <= architecture).max()?;
        Some(if nearest == architecture { Target::Cubin(nearest) } else { Target::Ptx(nearest) })
    }

    /// The one that `WEBCCL_NVRTC` names, or the first that suits the driver and the device.
    pub(crate) fn find(driver_version: i32, architecture: i32) -> Result<(Self, Target), CudaError> {
        let newest = driver_version / 1000;
        let suitable = |path: &Path| {
            // SAFETY: the path has NVRTC's own file name, or whoever set up the environment says that it is NVRTC.
            let nvrtc = unsafe { Self::load(path) }?;
            let (major, minor) = nvrtc.version;
            match nvrtc.target(architecture) {
                _ if major > newest => Err(CudaError::Nvrtc(format!(
                    "NVRTC {major}.{minor} is too new for a CUDA {newest} driver"
                ))),
                None => Err(CudaError::Nvrtc(format!(
                    "NVRTC {major}.{minor} cannot compile for sm_{architecture}"
                ))),
                Some(target) => Ok((nvrtc, target)),
            }
        };
        if let Some(path) = std::env::var_os("WEBCCL_NVRTC").filter(|path| !path.is_empty()) {
            return suitable(path.as_ref())
                .map_err(|cause| CudaError::Nvrtc(format!("WEBCCL_NVRTC is {path:?}, but {cause}")));
        }
        candidates(newest).iter().find_map(|path| suitable(path).ok()).ok_or_else(|| {
            CudaError::Nvrtc(format!(
                "no NVRTC of CUDA {newest} or before that compiles for sm_{architecture} was found; install the \
                 CUDA toolkit, or set WEBCCL_NVRTC to the library's path"
            ))
        })
    }

    /// Compiles a kernel to an image that the driver can load.
    pub fn compile(&self, source: &Source, target: Target) -> Result<Vec<u8>, CudaError> {
        let c_string =
            |text: &str| CString::new(text).map_err(|error| CudaError::InvalidKernel(error.to_string()));
        // Each operation rounds by itself, to even, and keeps subnormals.
        let exact = ["--fmad=false", "--ftz=false", "--prec-div=true", "--std=c++17", "--disable-warnings"];
        let architecture = format!("--gpu-architecture={target}");
        let options =
            exact.into_iter().chain([&*architecture]).chain(source.defines.iter().map(String::as_str));
        let (text, options) =
            (c_string(&source.text)?, options.map(c_string).collect::<Result<Vec<_>, _>>()?);
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        let mut program = null_mut();
        call!(self.library, "nvrtcCreateProgram",
            &raw mut program => *mut Program, text.as_ptr() => *const c_char, c"webccl.cu".as_ptr() => *const c_char,
            0 => c_int, null() => *const *const c_char, null() => *const *const c_char)?;
        let compiled = call!(self.library, "nvrtcCompileProgram",
            program => Program, options.len() as c_int => c_int, options.as_ptr() => *const *const c_char);
        let image = match (compiled, target) {
            (Ok(()), Target::Cubin(_)) => self.output(program, "CUBIN"),
            (Ok(()), Target::Ptx(_)) => self.output(program, "PTX"),
            (Err(cause), _) => {
                let log = self.output(program, "ProgramLog").unwrap_or_default();
                let log = String::from_utf8_lossy(&log);
                Err(CudaError::InvalidKernel(format!("{cause}: {}", log.trim_end_matches(['\0', '\n']))))
            }
        };
        call!(self.library, "nvrtcDestroyProgram", &raw mut program => *mut Program).and(image)
    }

    /// One of a program's results. Text ends with a zero byte.
    fn output(&self, program: Program, what: &str) -> Result<Vec<u8>, CudaError> {
        let mut len = 0;
        call!(self.library, &format!("nvrtcGet{what}Size"), program => Program, &raw mut len => *mut usize)?;
        let mut bytes = vec![0; len];
        call!(self.library, &format!("nvrtcGet{what}"), program => Program, bytes.as_mut_ptr() => *mut u8)?;
        Ok(bytes)
    }
}
