//! Element types, operations, and the rules that host and WGSL kernels both follow.

mod block;
mod compression;
mod custom;
mod element;
mod error;
mod float_mode;
mod halves;
mod host;
mod kernel;
mod numbers;
mod op;
mod packing;
mod view;

pub use compression::Wire;
pub use custom::CustomOp;
pub use element::{DType, Element};
pub(crate) use element::{bytes_mut, copy};
pub use error::NoKernel;
pub(crate) use float_mode::in_default_mode;
pub(crate) use kernel::{Encoding, MAX_CONTRIBUTIONS, Operand};
pub use kernel::{Kernel, Shader};
pub use op::{Op, OpKind, Operator};
pub use view::View;
