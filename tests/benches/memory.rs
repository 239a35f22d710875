//! What a rank holds beyond the caller's buffers, from the peak resident set that Linux reports.

use std::process::ExitCode;

use webccl::{Algorithm, Gpu, Group, Op};
use webccl_tests::process::{run, webccl};
use webccl_tests::targets::Targets;

const LIMIT_MIB: f64 = 64.0;
const COUNT: usize = 1 << 28;

fn main() -> ExitCode {
    if let Ok(case) = std::env::var("CASE") {
        pollster::block_on(rank(&case)).unwrap();
        return ExitCode::SUCCESS;
    }
    println!("| 1 GiB of f32 | ranks | most held by a rank, MiB | limit | |\n|---|--:|--:|--:|---|");
    let mut targets = Targets::default();
    let cases = [
        ("planned", 2),
        ("ring", 4),
        ("double-tree", 4),
        ("direct", 4),
        ("late rank", 4),
        ("1,024 calls at once", 4),
        ("gpu", 2),
    ];
    for (case, ranks) in cases {
        let mut command = webccl(&format!("run -n {ranks} --"));
        let ended = run(command.arg(std::env::current_exe().unwrap()).env("CASE", case)).succeeded();
        let held = ended.stdout.lines().map(|line| line.parse().unwrap()).fold(0.0, f64::max);
        println!("| {case} | {ranks} | {held:.1} | {LIMIT_MIB} | {} |", targets.judge(held <= LIMIT_MIB));
    }
    targets.exit_code()
}

fn status_mib(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

/// Prints how far the resident set rose above what the buffers alone made it.
async fn rank(case: &str) -> webccl::Result<()> {
    let mut values = vec![1.0_f32; COUNT];
    let on_gpu = if case == "gpu" { Some(Gpu::open().await.expect("an adapter")) } else { None };
    let on_gpu = on_gpu.map(|gpu| {
        let buffer = gpu.upload(&values);
        gpu.queue().submit([]);
        gpu.device().poll(webccl::wgpu::PollType::wait_indefinitely()).unwrap();
        gpu.slice::<f32>(&buffer, ..)
    });
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = status_mib("VmRSS:");

    let group = Group::from_env().await?;
    if case == "late rank" && group.rank() == 0 {
        std::thread::sleep(std::time::Duration::from_secs(2));
    }
    if let Some(mut slice) = on_gpu {
        group.all_reduce(&mut slice, Op::Sum).await?;
        group.broadcast_local(&mut slice, &mut values).await?;
    } else if let Ok(algorithm) = case.parse::<Algorithm>() {
        group.all_reduce(&mut values, Op::Sum).algorithm(algorithm).await?;
    } else if case.contains("calls") {
        let calls = values.chunks_mut(COUNT / 1024).map(|part| group.all_reduce(part, Op::Sum));
        futures::future::try_join_all(calls.collect::<Vec<_>>()).await?;
    } else {
        group.all_reduce(&mut values, Op::Sum).await?;
    }
    println!("{}", status_mib("VmHWM:") - before);
    assert!(values.iter().all(|&sum| sum == group.size() as f32));
    group.close().await
}
