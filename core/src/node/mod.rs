//! One rank's whole state, as its driver sees it.
//!
//! A [`Node`] is a `membership`, which lasts from joining to leaving; the present `epoch`, which is dropped as a
//! whole when the group forms anew; and the `outcomes` of calls, until their callers take them. An epoch has an
//! executor, a `router` for its links, the `leavers` that have said farewell, and a `watchdog` for long waits.

mod action;
mod epoch;
mod events;
mod leavers;
mod membership;
mod outcomes;
mod rank;
mod router;
mod watchdog;

pub use action::Action;
pub use rank::Node;
