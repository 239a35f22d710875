//! What the files in `lib` call. Those are the public interface; the logic is here and below.

#![cfg(target_arch = "wasm32")]

mod buffers;
mod convert;
mod device;
mod elastic;
mod group;
mod join;
mod options;

pub use crate::buffers::BufferHandle;
pub use crate::device::{DeviceHandle, pause};
pub use crate::elastic::ElasticHandle;
pub use crate::group::GroupHandle;
pub use crate::join::join;
