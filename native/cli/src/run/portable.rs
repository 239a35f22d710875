//! Without process groups, only a rank's own process can be ended.

use std::io;

use tokio::process::{Child, Command};

pub fn make_room(_: usize) {}

pub fn isolate(command: &mut Command) {
    command.kill_on_drop(true);
}

pub struct Family;

/// The process itself ends when its `Child` is dropped.
impl Drop for Family {
    fn drop(&mut self) {}
}

impl Family {
    pub fn of(_: &Child) -> Self {
        Self
    }

    pub fn ask_to_end(&self) {}
}

pub fn pass_on_suspensions() -> io::Result<()> {
    Ok(())
}

pub fn interrupt() -> io::Result<impl Future<Output = u8>> {
    Ok(async { tokio::signal::ctrl_c().await.map_or(1, |()| 130) })
}
