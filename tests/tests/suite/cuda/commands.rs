//! The command with and without CUDA, and the check for real GPUs.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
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
    assert!(lines.contains("passed   mixed: a CUDA rank and two host ranks"), "{lines}");

    let lines = run(check.env("CUDA_DOUBLE_RUNS_LAST_BLOCK", "1")).failed_with(&["failed the check"]).stdout;
    assert!(lines.contains("FAILED   CUDA: ") && lines.contains("FAILED   mixed: "), "{lines}");
    assert!(lines.contains("ring all-reduce of f16 by Sum on the exact wire: element "), "{lines}");

    let lines = run(check.env("CUDA_DOUBLE_SKIPS_KERNELS", "1")).failed_with(&["failed the check"]).stdout;
    assert!(lines.contains("the GPU did not finish its work"), "{lines}");
}

/// Runs the script from a new bundle, and checks that the table has rows with these starts and texts.
fn check_script(adjust: impl FnOnce(&mut Command, &Path), rows: &[(&str, &str)]) {
    let (folder, binary) = (tempfile::tempdir().unwrap(), binary());
    let mut pack = Command::new(repository().join("scripts/gpu-bundle"));
    run(pack.arg("bundle.tar.gz").arg(Path::new(&binary).parent().unwrap()).current_dir(&folder)).succeeded();
    run(Command::new("tar").args(["-xf", "bundle.tar.gz"]).current_dir(&folder)).succeeded();

    let mut script = Command::new(folder.path().join("webccl-gpu-check/gpu-check"));
    adjust(script.arg("--quick"), folder.path());
    // The script keeps its own time limit.
    let output = script.output().unwrap();
    let (table, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let has = |(start, text): &(&str, &str)| {
        table.lines().any(|line| line.starts_with(start) && line.contains(text))
    };
    assert!(rows.iter().all(has) && !table.contains("FAILED"), "{table}{log}");
    assert_eq!(output.status.success(), !table.contains("MISSED"), "{table}{log}");
}

#[test]
#[ignore = "takes a minute; the full test run includes it"]
fn the_script_runs_on_the_adapter_and_skips_cuda_aloud() {
    let Some(_) = compilers().zip(webccl::testing::gpu()) else { return };
    let rows = [
        ("passed   conformance, mixed group", "a wgpu rank and two host ranks"),
        ("passed   conformance, Vulkan", "gave the host's bits"),
        ("SKIPPED  conformance, CUDA", "CUDA driver"),
        ("SKIPPED  Gloo", "no CUDA device"),
        ("", "% of a copy's"),
        ("", "all-reduce 1 MiB, Vulkan"),
        ("SKIPPED  benchmarks, CUDA", "no CUDA device"),
    ];
    check_script(|script, _| _ = script.env("CUDA_VISIBLE_DEVICES", ""), &rows);
}

#[test]
#[ignore = "takes half a minute; the full test run includes it"]
fn the_script_runs_on_cuda_and_holds_figures_against_their_targets() {
    let Some((double, _)) = Double::load().zip(compilers()) else { return };
    let adjust = |script: &mut Command, folder: &Path| {
        // It stands for a Python whose Gloo takes 1 µs, which nothing here can halve.
        let python = folder.join("python");
        let text = "#!/bin/sh\n[ \"$RANK\" != 0 ] || echo '{\"bytes\": 1048576, \"time_us\": 1.0}'\n";
        std::fs::write(&python, text).unwrap();
        std::fs::set_permissions(&python, Permissions::from_mode(0o755)).unwrap();
        // An empty name leaves NVRTC to the search, which finds the double.
        double.apply(script, 2).env("WEBCCL_NVRTC", "").env("PYTHON", python).envs([NO_ADAPTER]);
    };
    let rows = [
        ("passed   conformance, CUDA", "gave the host's bits"),
        ("passed   cudarc slices", ""),
        ("SKIPPED  benchmarks, Vulkan", "no Vulkan device"),
        ("", "% of a copy's"),
        ("MISSED   all-reduce 1 MiB, CUDA", "as fast as Gloo's 1.0 µs"),
    ];
    check_script(adjust, &rows);
}
