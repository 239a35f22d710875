//! The part of webccl that has no sockets, threads, GPU or clock of its own.
//!
//! A [`Request`] is planned into a [`schedule`], which the executor replays segment by segment.
//! [`Node`] wraps the executor and the rank's side of [`membership`]: a driver feeds it frames and
//! ticks, and carries out what it asks for. Applications use the `webccl` crate.

// `www/build` compiles for size, all but the kernels.
#![cfg_attr(bundle, feature(optimize_attribute))]

pub mod algorithms;
pub mod arithmetic;
mod call;
mod collective;
mod driver;
mod error;
mod executor;
pub mod group;
pub mod membership;
pub mod memory;
mod meter;
mod node;
pub mod options;
pub mod plan;
mod preferences;
pub mod schedule;
mod signature;
mod team;
mod turn;
pub mod wire;

pub use call::{CallId, Outcome, ReducedOn, Request, Stats};
pub use collective::Collective;
pub use driver::{Closing, Driver};
pub use error::{Error, Result};
pub use memory::Order;
pub use meter::{Clock, Waits};
pub use node::{Action, Node};
pub use preferences::{Figures, Preferences};
pub use signature::Signature;
pub use team::Team;
pub use turn::{Links, Turn};
pub use wire::LinkKind;

/// A participant's number in its group, from 0.
pub type Rank = usize;

/// The most ranks that a group can have.
pub const MAX_RANKS: usize = 4096;

const _: () = assert!(u16::from_ne_bytes([1, 0]) == 1, "buffers travel as they lie: little-endian");

/// FNV-1a, for values that ranks compare. Unlike `std`'s hasher it is the same in every build.
fn fingerprint(words: impl IntoIterator<Item = u64>) -> u64 {
    let bytes = words.into_iter().flat_map(u64::to_le_bytes);
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
