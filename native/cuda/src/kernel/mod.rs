//! The WGSL kernel as CUDA C++, and its compiler. Calls use these by themselves; they are public for tools
//! that check or time the kernels.

mod expressions;
mod nvrtc;
mod printer;

use std::ffi::CStr;

use naga::valid::{Capabilities, ValidationFlags, Validator};
use webccl_core::arithmetic::Shader;

pub use nvrtc::{Nvrtc, Target};

use crate::error::CudaError;

/// A variant of the kernel, ready for NVRTC.
pub struct Source {
    /// The same for all variants but those of a custom operation.
    pub text: String,
    /// The variant's `override` constants, as `-D` options.
    pub defines: Vec<String>,
    /// Threads in a block. A block does the work of one workgroup.
    pub threads: u32,
}

impl Source {
    /// The kernel's name. It takes the work buffer's address, and its length in words as a `u32`.
    pub const ENTRY_POINT: &CStr = c"reduce";

    /// Prints a variant from the WGSL, or says what in a custom operation cannot be printed.
    pub fn print(shader: &Shader) -> Result<Self, CudaError> {
        let wgsl = webccl_shaders::source(shader);
        let invalid = |message: String| CudaError::InvalidKernel(message.trim().into());
        let validate = |module: &naga::Module| {
            let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(module);
            info.map_err(|error| invalid(error.emit_to_string(&wgsl)))
        };
        let mut module =
            naga::front::wgsl::parse_str(&wgsl).map_err(|error| invalid(error.emit_to_string(&wgsl)))?;
        validate(&module)?;
        module.entry_points.retain(|entry| entry.name == "main");
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);

        let constants = webccl_shaders::constants(shader);
        let given: Vec<_> = constants.iter().map(|(name, _)| *name).collect();
        let text = printer::print(&module, &validate(&module)?, &given).map_err(CudaError::Untranslatable)?;
        let defines = constants.iter().map(|(name, value)| format!("-DOVERRIDE_{name}={value}")).collect();
        Ok(Self { text, defines, threads: module.entry_points[0].workgroup_size[0] })
    }
}
