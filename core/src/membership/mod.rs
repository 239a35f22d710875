//! Who is in the group, who is alive, and who is to blame. Only the [`Hub`] decides.

mod hub;
mod survey;
mod ticks;

pub use hub::{Hub, HubConfig, Seat};
pub use ticks::TICK;
pub(crate) use ticks::{BLOCKED, BLOCKED_PERIOD, INQUIRY, is_overdue, is_worth_a_line, ticks, ticks_past};
