//! The `webccl` command.

fn main() -> std::process::ExitCode {
    webccl_cli::main(std::env::args_os()).into()
}
