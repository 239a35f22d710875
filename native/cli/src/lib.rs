//! The `webccl` command, as a library that the binary and the Python package share.

#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a closed stream")]

mod bench;
mod cards;
mod checkpoint;
mod demo;
mod device;
mod hub;
mod info;
mod plan;
mod qr;
mod run;
mod serve;
mod streams;
mod tensor;
mod words;

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::Parser;
use pollster::block_on;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Collective communication across native GPUs and browser tabs.
#[derive(Parser)]
#[command(name = "webccl", version)]
enum Command {
    Demo(demo::Demo),
    Run(run::Run),
    Serve(serve::Serve),
    AllReduce(checkpoint::AllReduce),
    Bench(bench::Bench),
    Plan(plan::Plan),
    Info(info::Info),
}

/// Runs a command line, whose first word is the program's name, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    execute(Command::parse_from(arguments)).unwrap_or_else(|error| {
        if streams::is_unread(&error) {
            return streams::UNREAD;
        }
        streams::say(format_args!("webccl: {error:#}"));
        1
    })
}

fn execute(command: Command) -> Result<u8> {
    if let Ok(filter) = std::env::var("WEBCCL_LOG") {
        let filter: Targets =
            filter.parse().context("WEBCCL_LOG is not a log filter, such as webccl=debug")?;
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false))
            .with(filter)
            .init();
    }
    match command {
        Command::Run(run) => return run.execute(),
        Command::Demo(demo) => demo.execute(),
        Command::Serve(serve) => block_on(serve.execute()),
        Command::AllReduce(all_reduce) => block_on(all_reduce.execute()),
        Command::Bench(bench) => block_on(bench.execute()),
        Command::Plan(plan) => plan.execute(),
        Command::Info(info) => block_on(info.execute()),
    }
    .map(|()| 0)
}

/// "1 tab", "2 tabs".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
