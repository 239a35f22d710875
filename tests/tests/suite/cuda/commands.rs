//! The command with and without CUDA, and the check for real GPUs.

use std::path::Path;
use std::process::Command;

use webccl_tests::cuda::{Double, compilers};
use webccl_tests::process::{binary, ranks, repository, run, webccl};

/// Leaves wgpu with no adapter, since this build has no OpenGL.
const NO_ADAPTER: (&str, &str) = ("WGPU_BACKEND", "gl");

#[test]
fn without_cuda_asking_for_it_is_a_clear_error() {
    let hidden = |arguments| run(webccl(arguments).env("CUDA_VISIBLE_DEVICES", "").envs([NO_ADAPTER]));
    hidden("bench all-reduce --memory cuda").failed_with(&["CUDA driver", "use --memory gpu or host"]);
    assert!(hidden("info").succeeded().stdout.contains("\nCUDA: "));
    assert!(hidden("info --check").failed_with(&["no GPU to check"]).stdout.contains("SKIPPED  CUDA: "));

    let Some(double) = Double::load() else { return };
    let bench = || webccl("bench all-reduce --memory cuda");
    run(double.apply(&mut bench(), 0)).failed_with(&["CUDA_ERROR_NO_DEVICE"]);
    run(double.apply(&mut bench(), 1).env("WEBCCL_NVRTC", "/no/nvrtc"))
        .failed_with(&["WEBCCL_NVRTC is \"/no/nvrtc\""]);
    run(double.apply(&mut bench(), 1).env("LOCAL_RANK", "one")).failed_with(&["LOCAL_RANK is \"one\""]);
}

#[test]
fn info_lists_the_devices_and_the_local_rank_picks_one() {
    let Some(double) = Double::load() else { return };
    let listed = run(double.apply(&mut webccl("info"), 2)).succeeded().stdout;
    assert!(listed.contains("CUDA device 0: Test double 0\n  kernels: compiled for sm_90"), "{listed}");
    assert!(listed.contains("CUDA device 1: Test double 1\n  kernels: compiled for compute_90"), "{listed}");
    let table = run(double.apply(&mut webccl("bench barrier --memory cuda"), 3).env("LOCAL_RANK", "5"));
    assert!(table.succeeded().stdout.contains("(CUDA device 2)"));
}

#[test]
fn processes_reduce_cuda_memory() {
    let Some(double) = Double::load() else { return };
    let mut bench = ranks(2, "bench all-reduce --memory cuda --bytes 300K --dtype bf16 --json");
    let ended = run(double.apply(&mut bench, 2).env("WEBCCL_KERNELS", "device")).succeeded();
    assert_eq!((ended.column("wrong"), ended.column("reduced_on")), (vec![0.into()], vec!["device".into()]));
}

#[test]
fn printed_kernels_compiled_for_the_host_pass_the_conformance_check_and_broken_ones_fail_it() {
    let Some(double) = Double::load() else { return };
    let mut check = webccl("info --check");
    let lines = run(double.apply(&mut check, 1).envs([NO_ADAPTER])).succeeded().stdout;
    let built_in = crate::shaders::variants().iter().filter(|shader| shader.custom.is_none()).count();
    assert!(
        lines.contains(&format!("passed   CUDA: Test double 0 (CUDA device 0): {built_in} kernels")),
        "{lines}"
    );
    assert!(lines.contains("passed   mixed: ranks on CUDA, host and host"), "{lines}");

    let lines = run(check.env("CUDA_DOUBLE_SKIPS_KERNELS", "1")).failed_with(&["failed the check"]).stdout;
    assert!(lines.contains("FAILED   CUDA: ") && lines.contains("FAILED   mixed: "), "{lines}");
    assert!(lines.contains("ring all-reduce of f16 by Sum on the exact wire: element "), "{lines}");
}

#[test]
#[ignore = "takes a minute; the full test run includes it"]
fn the_bundled_script_runs_on_the_adapter_and_on_cuda_and_says_what_it_skips() {
    let Some(((double, _), _)) = Double::load().zip(compilers()).zip(webccl::testing::gpu()) else { return };
    let (folder, binary) = (tempfile::tempdir().unwrap(), binary());
    let mut pack = Command::new(repository().join("scripts/gpu-bundle"));
    run(pack.arg("bundle.tar.gz").arg(Path::new(&binary).parent().unwrap()).current_dir(&folder)).succeeded();
    run(Command::new("tar").args(["-xf", "bundle.tar.gz"]).current_dir(&folder)).succeeded();
    let script = || {
        let mut script = Command::new(folder.path().join("webccl-gpu-check/gpu-check"));
        script.arg("--quick").env("PYTHON", "false");
        script
    };
    let assert_rows = |table: &str, rows: &[(&str, &str)]| {
        let has = |(start, text): &(&str, &str)| {
            table.lines().any(|line| line.starts_with(start) && line.contains(text))
        };
        assert!(rows.iter().all(has) && !table.contains("FAILED"), "{table}");
    };

    let ended = run(script().env("CUDA_VISIBLE_DEVICES", ""));
    assert_eq!(ended.status.success(), !ended.stdout.contains("MISSED"), "{ended:?}");
    assert_rows(
        &ended.stdout,
        &[
            ("passed   conformance, Vulkan", "gave the host's bits"),
            ("SKIPPED  conformance, CUDA", "CUDA driver"),
            ("passed   conformance, mixed group", "ranks on host, wgpu and host"),
            ("SKIPPED  Gloo", "no CUDA device"),
            ("", "% of a copy's"),
            ("", "all-reduce 1 MiB, Vulkan"),
            ("SKIPPED  benchmarks, CUDA", "no CUDA device"),
        ],
    );

    // An empty name leaves the choice to the search, which finds the double.
    let ended = run(double.apply(&mut script(), 2).env("WEBCCL_NVRTC", "").envs([NO_ADAPTER]));
    assert!(!ended.status.success());
    assert_rows(
        &ended.stdout,
        &[
            ("passed   conformance, CUDA", "gave the host's bits"),
            ("SKIPPED  Gloo", "false has no torch"),
            ("MISSED   f32 kernel, CUDA", "% of a copy's"),
            ("timed    all-reduce 1 MiB, CUDA", "GB/s"),
        ],
    );
}
