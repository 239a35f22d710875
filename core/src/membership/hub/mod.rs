//! The hub's rules, without its sockets. Each file uses only those in the rows below it.
//!
//! | Files | Job |
//! |---|---|
//! | `events` | What a driver calls: `join`, `hear`, `lost` and `tick` |
//! | `joining`, `agreement` | Who may join; the vote on an elastic call, and the wait for the next epoch |
//! | `blame`, `epoch`, `leaving` | Whose fault a failure is; how an epoch begins; how a rank closes the group |
//! | `state` | What the hub knows, and the basic changes to it |
//! | `arrivals`, `client`, `config`, `deadlock` | Parts of that state |

mod agreement;
mod arrivals;
mod blame;
mod client;
mod config;
mod deadlock;
mod epoch;
mod events;
mod joining;
mod leaving;
mod state;

pub use client::Seat;
pub use config::HubConfig;
pub use state::Hub;
