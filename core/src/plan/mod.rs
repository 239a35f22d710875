//! Turns a request and its buffers into a plan. Whatever ranks must agree on follows from the call's
//! signature and from what they agreed when the group formed, never from where a buffer is.
//!
//! For a call that it has not seen, the planner takes these steps:
//!
//! 1. `request` and `layout` check the call, and find where its chunks lie in its buffers.
//! 2. `network` lists the placements worth trying: each an `arrangement` of the ranks, with its speeds.
//! 3. `search` tries each algorithm in each placement, and `model` predicts its time and segment size.
//! 4. `program` compiles this rank's schedule of the fastest, which the executor gets as a `compiled` plan.

mod arrangement;
mod compiled;
mod dry_run;
mod layout;
mod model;
mod network;
mod placement;
mod planner;
pub(crate) mod program;
mod request;
mod search;
mod traffic;

pub use arrangement::Arrangement;
pub(crate) use compiled::Plan;
pub use dry_run::{DryRun, Forecast};
pub(crate) use layout::{Piece, Side};
pub(crate) use network::Network;
pub use network::{Measurement, port_leaders, shared_ring_bytes};
pub(crate) use planner::Planner;
pub use traffic::{Choices, LaneRoutes, Traffic};

pub use crate::preferences::{Figures, Preferences};
