//! What callers hold: groups and their calls. It is async code over a [`Driver`](crate::Driver), and so is the
//! same natively, in a browser and in the simulator.

mod call;
mod elastic;
mod forming;
mod handle;
mod probe;
mod transfer;

pub use call::{Call, Failed, Pending};
pub use elastic::{Elastic, Reduced, Synced};
pub use forming::Recovered;
pub use handle::Group;
