//! The one state machine that runs every call. Frames and finished device jobs go in; frames and device
//! jobs come out.
//!
//! | File | Has |
//! |---|---|
//! | `lifecycle`, `frames`, `turn` | The [`Executor`]: how a call begins and ends, gets its frames, and is run |
//! | `queue`, with `admission`, `agenda`, `mailbox` and `releases` | The unfinished calls, and which of them may run |
//! | `call`, `pass`, `instruction`, `value` | One call, one of its segments, one instruction, and where its bytes lie |
//! | `resources`, with `flow` and `pool` | What all calls share: credit with peers, spare buffers and staging |
//! | `ledger`, `waits` | What this rank has called, and what it waits for |

mod admission;
mod agenda;
mod call;
mod fault;
mod flow;
mod frames;
mod instruction;
mod ledger;
mod lifecycle;
mod mailbox;
mod pass;
mod pool;
mod progress;
mod queue;
mod releases;
mod resources;
mod turn;
mod value;
mod waits;

pub(crate) use call::{ActiveCall, Hold};
pub(crate) use fault::Fault;
pub(crate) use lifecycle::{Executor, Planned};
