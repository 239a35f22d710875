//! The commands and the examples, as users run them.

use strum::VariantArray;
use webccl::{Collective, DType, testing};
use webccl_tests::process::{Running, example, ranks, run, webccl};

#[test]
fn demo_checks_its_result_on_the_gpu() {
    let Some(_) = testing::gpu() else { return };
    let ended = run(&mut webccl("demo --ranks 3")).succeeded();
    assert_eq!(ended.stdout.matches("native   device      0 ").count(), 6, "{}", ended.stdout);
    assert!(run(&mut webccl("info")).succeeded().stdout.contains("Adapter 0: "));
}

#[test]
fn without_an_adapter_the_commands_say_so() {
    let run = |arguments| run(webccl(arguments).env("WGPU_BACKEND", "noop"));
    let ended = run("demo --ranks 2").succeeded();
    assert!(
        ended.stdout.contains("use host kernels, as no GPU adapter was found")
            && ended.stdout.contains("All ranks hold the same")
    );
    assert!(run("info").succeeded().stdout.contains("No GPU adapter"));
    run("bench all-reduce --memory gpu").failed_with(&["no GPU adapter was found; use --memory host"]);
}

#[test]
fn bench_checks_every_collective_and_type() {
    let collectives = Collective::VARIANTS.iter().cycle();
    for (collective, (dtype, op)) in
        collectives.zip(DType::VARIANTS.iter().zip(["min", "prod", "sum", "avg"].iter().cycle()))
    {
        let ended =
            run(&mut ranks(3, &format!("bench {collective} --bytes 10K --dtype {dtype} --op {op} --json")))
                .succeeded();
        assert_eq!(
            (ended.column("wrong"), ended.column("ranks")),
            (vec![0.into()], vec![3.into()]),
            "{collective} {dtype}"
        );
    }
    let table = run(&mut ranks(2, "bench reduce-scatter --bytes 1K")).succeeded().stdout;
    let row: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        [row[0], row[1], row[2], row[3], row[4], row[8], row[12]],
        ["1024", "256", "f32", "sum", "-1", "0", "0"]
    );
}

#[test]
fn bench_holds_compressed_results_to_their_bound() {
    for (call, wire) in [
        ("all-reduce", "bf16"),
        ("all-reduce --op avg --dtype f16", "int8"),
        ("reduce-scatter --dtype bf16", "int8"),
        ("all-to-all", "int8"),
    ] {
        let ended = run(&mut ranks(3, &format!("bench {call} --bytes 10K --wire {wire} --json"))).succeeded();
        assert_eq!(
            (ended.column("wrong"), ended.column("wire")),
            (vec![0.into()], vec![wire.into()]),
            "{call}"
        );
    }
    run(&mut webccl("bench all-reduce --wire int8 --dtype i32")).failed_with(&["f32, f16 and bf16, not i32"]);
}

#[test]
fn settings_come_from_the_environment() {
    let Some(_) = testing::gpu() else { return };
    let mut command = ranks(2, "bench all-reduce --bytes 1K --memory gpu --json");
    let ended =
        run(command.env("WEBCCL_KERNELS", "device").env("WEBCCL_ALGORITHM", "double-tree")).succeeded();
    assert_eq!([ended.column("reduced_on"), ended.column("algorithm")], [["device"], ["double-tree"]]);
    run(webccl("bench barrier").env("WEBCCL_ALGORITHM", "rign"))
        .failed_with(&["WEBCCL_ALGORITHM is \"rign\", but must be one of ring,"]);
    run(webccl("bench barrier").env("RANK", "1")).failed_with(&["RANK and WORLD_SIZE must be set together"]);
}

#[test]
fn serve_hosts_one_group() {
    let mut hub = Running::start(&mut webccl("serve --ranks 2"));
    let url = hub.line_with("http://");
    let ranks = [(); 2]
        .map(|()| Running::start(std::process::Command::new(example("all_reduce")).env("WEBCCL_URL", &url)));
    assert!(
        ranks
            .map(|rank| rank.wait().succeeded().stdout)
            .iter()
            .all(|line| line.ends_with("of 2: [3.0, 3.0, 3.0, 3.0]\n"))
    );
    hub.wait().succeeded();
}

#[test]
fn the_examples_run() {
    let launch = |name| run(webccl("run -n 2 --").arg(example(name))).succeeded().stdout;
    assert!(launch("all_reduce").contains("rank 1 of 2: [3.0, 3.0, 3.0, 3.0]"));
    let Some(gpu) = testing::gpu() else { return };
    assert!(launch("compute_shader").contains("rank 0: the last mean is 1499998.5"));
    let dtype =
        if gpu.device().features().contains(webccl::wgpu::Features::SHADER_F64) { "f64" } else { "f32" };
    assert_eq!(
        launch("scatter_compute_gather"),
        format!("in {dtype}, the sum is 625000 and the shares run from 1 to 2\n")
    );
}
