//! The caller's buffers, as the executor sees them.

mod buffer;
mod device;
mod draft;
mod fused;
mod lent;
mod order;
mod region;
mod region_set;
pub(crate) mod staging;
mod state;
mod usage;
mod words;

pub use buffer::{Aliased, Buffer, Buffers, OwnedBuffers, Replicas, Untyped};
pub use device::{Batch, Device, DeviceMemory, Spot, Stages, Transfer};
pub use draft::Draft;
pub use fused::Fused;
pub(crate) use lent::{Access, Kind};
pub use lent::{Copied, Memories, Memory};
pub use order::{Claim, Order};
pub use region::Region;
pub use region_set::RegionSet;
pub use state::State;
pub(crate) use usage::Usage;
