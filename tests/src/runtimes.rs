//! JavaScript runtimes, which `scripts/test --full` installs.

use std::path::PathBuf;
use std::process::Command;

use crate::process::repository;

/// Node 22 or later: the one that `NODE` names, the one that `scripts/test` installed, or the one on the path.
/// The programs that it starts find it on their path.
pub fn node() -> Option<Command> {
    let installed = repository().join("target/tools/node/bin/node");
    let mut candidates =
        std::env::var_os("NODE").map(PathBuf::from).into_iter().chain([installed, "node".into()]);
    let has_sockets = |node: &PathBuf| {
        Command::new(node).args(["-e", "WebSocket"]).output().is_ok_and(|output| output.status.success())
    };
    let Some(node) = candidates.find(has_sockets) else {
        webccl::testing::skip("Node 22 or later was not found; install it or set NODE");
        return None;
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let own = node.parent().filter(|_| node.is_absolute()).map(PathBuf::from);
    let mut command = Command::new(&node);
    command.env("PATH", std::env::join_paths(own.into_iter().chain(std::env::split_paths(&path))).unwrap());
    Some(command)
}

/// A program in one of the packages of `package.json`, and not npm's wrapper, which would outlive a kill.
fn from_npm(path: &str) -> Option<Command> {
    let program = repository().join("node_modules").join(path);
    if !program.is_file() {
        webccl::testing::skip(&format!("node_modules/{path} was not found; run npm ci"));
        return None;
    }
    Some(Command::new(program))
}

pub fn deno() -> Option<Command> {
    let mut deno = from_npm("deno/deno")?;
    deno.env("DENO_NO_UPDATE_CHECK", "1");
    Some(deno)
}

pub fn workerd() -> Option<Command> {
    from_npm("workerd/bin/workerd")
}
