//! All that needs an operating system. On wasm32, `webccl-web` takes its place.

pub mod driver;
pub mod hub;
pub mod launchers;
mod lifelines;
pub mod machine;
mod open_files;
pub mod rendezvous;
mod socket;
mod token;

use std::io::Write;

/// Unlike `eprintln!`, does not panic when standard error has closed.
fn notice(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}
