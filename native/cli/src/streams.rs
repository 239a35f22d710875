//! Standard output and error may be closed at any time, as by `| head`.

use std::fmt::Display;
use std::io::{self, Write};

/// The exit code that shells show for a command whose reader has gone.
pub const UNREAD: u8 = 128 + 13;

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic when that has closed.
pub fn say(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}

/// Whether an error only means that nobody reads the output any more.
pub fn is_unread(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
