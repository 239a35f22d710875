//! Collective communication in which native processes on any GPU and browser tabs are ranks of one group.
//!
//! ```
//! use webccl::{Group, Op};
//!
//! # pollster::block_on(async {
//! let group = Group::from_env().await?; // a group of one when nothing is set
//! let mut values = vec![1.0_f32; 1000];
//! group.all_reduce(&mut values[..], Op::Sum).await?;
//! assert_eq!(values[0], group.size() as f32);
//! group.close().await
//! # }).unwrap();
//! ```
//!
//! Start four ranks of such a program with `webccl run -n 4 -- PROGRAM`. Calls run under any executor,
//! and the same code compiles for wasm32.
//!
//! | Feature | Adds |
//! |---|---|
//! | `gpu` (default) | `Gpu` and `GpuSlice`, for buffers on any GPU through wgpu |
//! | `cuda` | The module `cuda`, for buffers in CUDA memory |

mod elastic;
mod group;
mod settings;

#[cfg(not(target_arch = "wasm32"))]
mod system;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use elastic::Elastic;
pub use group::{Group, Recovered};
pub use half::{bf16, f16};
pub use settings::Settings;
#[cfg(not(target_arch = "wasm32"))]
pub use system::{hub::Hub, hub::HubSettings, rendezvous::Rendezvous};
pub use webccl_core::algorithms::Algorithm;
pub use webccl_core::arithmetic::{CustomOp, DType, Element, Op, OpKind, Operator, View, Wire};
pub use webccl_core::group::{Call, Failed, Pending, Reduced, Synced};
pub use webccl_core::memory::{Buffer, Buffers, Fused, Replicas, Untyped};
pub use webccl_core::plan::{Figures, Preferences};
pub use webccl_core::wire::Member;
pub use webccl_core::{
    Collective, Error, LinkKind, MAX_RANKS, Rank, ReducedOn, Request, Result, Signature, Stats, Waits,
};
#[cfg(all(feature = "cuda", not(target_arch = "wasm32")))]
pub use webccl_cuda as cuda;
#[cfg(feature = "gpu")]
pub use webccl_shaders::{Gpu, GpuError, GpuSlice, LocalRankError, wgpu};
