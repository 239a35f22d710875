//! The commands that time webccl, Open MPI and Gloo, all by one method.

use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use webccl_tests::process::{Running, binary, ranks, repository, run};
use webccl_tests::targets::median;

/// Where the ranks run.
#[derive(Clone, Copy)]
pub enum Place {
    SharedMemory(usize),
    Sockets(usize),
    /// The rate of each host's link.
    Shaped(&'static str),
    /// So many hosts, with 20 ms between any two.
    Delayed(usize),
}

fn file(name: &str) -> String {
    repository().join("tests/benches").join(name).display().to_string()
}

fn on_hosts(place: Place) -> Command {
    let mut command = Command::new("env");
    match place {
        Place::Shaped(rates) => command.args([&file("peers/shaped"), rates]),
        Place::Delayed(hosts) => {
            command.args(["python3", &file("peers/delayed.py"), &hosts.to_string(), "20"])
        }
        _ => unreachable!("it is one machine"),
    };
    command
}

fn listed(sizes: &[usize]) -> Vec<String> {
    sizes.iter().map(usize::to_string).collect()
}

/// `call` is a collective, with any options of `webccl bench`.
pub fn webccl(place: Place, call: &str, sizes: &[usize]) -> Command {
    let arguments = format!("bench {call} --json --bytes {}", listed(sizes).join(","));
    let mut command = match place {
        Place::SharedMemory(size) | Place::Sockets(size) => ranks(size, &arguments),
        _ => on_hosts(place),
    };
    match place {
        Place::SharedMemory(_) => &mut command,
        Place::Sockets(_) => command.env("WEBCCL_LINKS", "websocket"),
        _ => command.arg(binary()).args(arguments.split(' ')).env("WEBCCL_TOKEN", "for private hosts"),
    };
    command
}

static MPI_BENCH: LazyLock<String> = LazyLock::new(|| {
    let program = format!("{}/mpi_bench", env!("CARGO_TARGET_TMPDIR"));
    let compiled = Command::new("mpicc")
        .args(["-O2", "-Wall", "-Werror", "-o", &program, &file("peers/mpi_bench.c")])
        .status();
    assert!(compiled.expect("this needs Open MPI: openmpi-bin and libopenmpi-dev on Debian").success());
    program
});

pub fn mpi_name() -> String {
    let version = run(Command::new("mpirun").arg("--version")).stdout;
    version.lines().next().unwrap().replace("mpirun (Open MPI)", "Open MPI")
}

pub fn mpi(place: Place, collective: &str, sizes: &[usize]) -> Command {
    let options = match place {
        Place::SharedMemory(size) => format!("-n {size}"),
        Place::Sockets(size) => format!("-n {size} --mca btl self,tcp --mca btl_tcp_if_include lo"),
        _ => unreachable!("Gloo is the faster peer there"),
    };
    let mut command = Command::new("mpirun");
    command.args(format!("--allow-run-as-root --oversubscribe --mca pml ob1 {options}").split(' '));
    command.args([&*MPI_BENCH, collective]).args(listed(sizes));
    command
}

/// It needs torch, and for the wide benchmark webccl.
pub fn python() -> String {
    std::env::var("PYTHON").unwrap_or("python3".into())
}

pub fn gloo(place: Place, collective: &str, sizes: &[usize]) -> Command {
    let mut command = if let Place::Sockets(_) = place { Command::new("env") } else { on_hosts(place) };
    if let Place::Sockets(size) = place {
        command.args([&binary(), "run", "-n", &size.to_string(), "--"]);
        command.envs([("GLOO_SOCKET_IFNAME", "lo"), ("MASTER_ADDR", "127.0.0.1"), ("MASTER_PORT", "29517")]);
    }
    command.args([&python(), &file("torch_bench.py"), "gloo", collective]).args(listed(sizes));
    command
}

/// The contestants take turns. For each, the median in microseconds at each size.
pub fn race<const N: usize>(rounds: usize, mut commands: [Command; N]) -> [Vec<f64>; N] {
    let time = |command: &mut Command| {
        Running::start(command).wait_for(Duration::from_secs(900)).succeeded().column("time_us")
    };
    let rounds: Vec<_> = (0..rounds).map(|_| commands.each_mut().map(time)).collect();
    std::array::from_fn(|contestant| {
        let at = |size: usize| {
            median(rounds.iter().map(|round| round[contestant][size].as_f64().unwrap()).collect())
        };
        (0..rounds[0][contestant].len()).map(at).collect()
    })
}
