//! Algorithms as data: the steps that one rank takes in one collective.
//!
//! A schedule knows no bytes, types, segments or sockets. A rank holds at most one version of each
//! chunk: its raw input, then a partial result, then the final one. Steps act on that version.

mod check;
mod place;
mod step;

pub use check::{Flaw, Measured, check};
pub use place::Place;
pub use step::{Chunk, Lane, Schedule, Source, Step};
