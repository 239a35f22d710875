//! Chromium tabs as ranks.

use std::process::Command;

use serde_json::json;
use strum::VariantArray;
use webccl::{Algorithm, Collective, DType, HubSettings, Op, Rank, Request, Settings, Wire, testing};
use webccl_tests::browser::Chromium;
use webccl_tests::case::{Buffers, Case, assert_same};
use webccl_tests::hosts::Hosts;
use webccl_tests::process::{Running, binary, example, repository, run, webccl};
use webccl_tests::puppet::{Stage, order, receive_text, report, tell};
use webccl_tests::reference::{self, has_shader, hostile_inputs, operations};

#[test]
fn the_demo_ends_with_the_same_right_bits_on_two_native_ranks_and_two_tabs() {
    let Some((chromium, _)) = Chromium::find().zip(testing::gpu()) else { return };
    let mut demo = Running::start(&mut webccl("demo --ranks 2 --tabs 2"));
    let url = demo.line_with("http://");
    let _tabs = [chromium.open(&url), chromium.open(&url)];
    let output = demo.wait().succeeded().stdout;
    for algorithm in ["ring", "double-tree"] {
        let rows: Vec<_> = output
            .lines()
            .filter_map(|line| line.strip_prefix(algorithm))
            .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        let hash = rows[0].rsplit(' ').next().unwrap();
        assert_eq!(
            rows,
            ["0 native", "1 native", "2 a tab", "3 a tab"].map(|rank| format!("{rank} device 0 {hash}"))
        );
    }
}

#[test]
fn a_tab_on_another_machine_joins_by_tls_or_by_plain_text_if_the_hub_offers_that() {
    let Some((chromium, hosts)) = Chromium::find().zip(Hosts::new(2)) else { return };
    // A page in plain text from another machine gets no WebGPU.
    for (flag, scheme, kernels) in [("", "https://", "device"), ("--insecure", "http://", "host")] {
        let demo = webccl(&format!("demo --ranks 1 --tabs 1 --listen 0.0.0.0:0 {flag}"));
        let mut demo = Running::start(&mut hosts.on(0, &demo));
        let url = demo.line_with(scheme);
        assert!(url.starts_with(&format!("{scheme}10.77.0.1:")), "{url}");
        // As after its user has accepted the certificate.
        let elsewhere = |mut command: Command| hosts.on(1, command.arg("--ignore-certificate-errors"));
        let _tab = chromium.open_with(&url, elsewhere);
        let output = demo.wait().succeeded().stdout;
        assert!(output.contains(&format!("a tab    {kernels}")), "{output}");
    }
}

#[test]
fn the_classic_example_runs_with_a_tab() {
    let Some((chromium, _)) = Chromium::find().zip(testing::gpu()) else { return };
    let mut command = webccl("run -n 1 --tabs 1 --page native/examples/scatter_compute_gather --");
    let mut launcher =
        Running::start(command.arg(example("scatter_compute_gather")).current_dir(repository()));
    let _tab = chromium.open(&launcher.line_with("http://"));
    assert_eq!(
        launcher.wait().succeeded().stdout,
        "in f32, the sum is 625000 and the shares run from 1 to 2\n"
    );
}

#[test]
fn two_tabs_make_random_calls_directly_and_through_the_relay() {
    let cases: Vec<_> =
        (0..120).map(|seed| Case::random(seed, 3, if seed % 15 == 0 { 400_001 } else { 3000 })).collect();
    Stage::new(1, 2).with_tabs(async |group, _| {
        for case in &cases {
            let buffers = case.buffers();
            // Compiling is slow on SwiftShader, so the tabs take turns with their GPUs.
            let on_gpu = |tab: Rank| case.seed as usize % 3 == tab;
            for tab in [1, 2] {
                order(&group, tab, &case.request(tab), (case.dtype, case.op), &buffers[tab].0, on_gpu(tab))
                    .await;
            }
            buffers[0]
                .0
                .call(&group, case.request(0), case.dtype, None, 0)
                .await
                .0
                .assert_eq(&buffers[0].1, case);
            for tab in [1, 2] {
                report(&group, tab, case.in_place).await.0.assert_eq(&buffers[tab].1, (tab, case));
            }
        }
    });
}

/// One rank alone cannot vouch for three kinds of arithmetic: here they must give the same bits.
#[test]
fn host_lavapipe_and_browser_ranks_end_with_the_host_kernels_bits() {
    let Some(gpu) = testing::gpu() else { return };
    let calls = || {
        let recipes = webccl_core::algorithms::recipes(Collective::AllReduce).iter();
        recipes.flat_map(|recipe| {
            [DType::F32, DType::F16]
                .map(|dtype| (recipe.algorithm, dtype, hostile_inputs(dtype, 3, 20_000, 9)))
        })
    };
    let request = |algorithm| Request {
        operator: Some(Op::Avg.into()),
        algorithm: Some(algorithm),
        channels: Some(2),
        ..Request::new(Collective::AllReduce)
    };
    let in_place = |input: &Vec<u8>| Buffers { input: input.clone(), output: None };
    // Else the planner would make the tab a leaf, and the two groups would sum in different orders.
    let reproducible = |settings: &mut Settings| settings.preferences.reproducible = true;
    let on_hosts = testing::run_with(HubSettings::new(3), reproducible, async |group| {
        let mut results = Vec::new();
        for (algorithm, dtype, inputs) in calls() {
            results.push(
                in_place(&inputs[group.rank()]).call(&group, request(algorithm), dtype, None, 0).await.0,
            );
        }
        results
    });
    Stage { max_segment: 1 << 14, reproducible: true, ..Stage::new(2, 1) }.with_tabs(async |group, _| {
        for ((algorithm, dtype, inputs), expected) in calls().zip(&on_hosts[0]) {
            if group.rank() == 0 {
                order(&group, 2, &request(algorithm), (dtype, Op::Avg), &in_place(&inputs[2]), true).await;
            }
            std::thread::sleep(std::time::Duration::from_millis(
                fastrand::Rng::with_seed(algorithm as u64 + group.rank() as u64).u64(..30),
            ));
            let gpu = Some(&gpu).filter(|_| group.rank() == 1);
            in_place(&inputs[group.rank()])
                .call(&group, request(algorithm), dtype, gpu, 1)
                .await
                .0
                .assert_eq(expected, algorithm);
            if group.rank() == 0 {
                report(&group, 2, true).await.0.assert_eq(expected, algorithm);
            }
        }
    });
}

/// A puppet waits for its next order, so a rank 0 that closed without ending it would fail the group.
#[test]
fn a_native_rank_may_go_on_after_rank_0_is_done_with_the_puppets() {
    Stage::new(2, 1).with_tabs(async |group, _| {
        if group.rank() == 0 {
            tell(&group, 2, json!({ "act": "describe" })).await;
            receive_text(&group, 2).await;
            for _ in 0..2 {
                group.send(&[0_u8], 1, 0).await.unwrap();
            }
        } else {
            group.receive(&mut [0_u8], 0, 0).await.unwrap();
            std::thread::sleep(std::time::Duration::from_secs(1));
            group.receive(&mut [0_u8], 0, 0).await.unwrap();
        }
    });
}

#[test]
fn a_tabs_wgsl_and_wasm_kernels_match_the_reference_on_special_values_and_random_bits() {
    Stage::new(1, 1).with_tabs(async |group, _| {
        for (dtype, op) in
            DType::VARIANTS.iter().flat_map(|&dtype| operations(dtype).into_iter().map(move |op| (dtype, op)))
        {
            let inputs = hostile_inputs(dtype, 2, 20_001, 8);
            let expected = reference::reduce(dtype, op, &inputs);
            // In recursive doubling each rank computes the whole result itself.
            let request = Request {
                operator: Some(op.into()),
                algorithm: Some(Algorithm::RecursiveDoubling),
                ..Request::new(Collective::AllReduce)
            };
            for on_gpu in [false, true] {
                let [ours, theirs] = [0, 1].map(|rank| Buffers { input: inputs[rank].clone(), output: None });
                order(&group, 1, &request, (dtype, op), &theirs, on_gpu).await;
                ours.call(&group, request.clone(), dtype, None, 0).await;
                let (got, place) = report(&group, 1, true).await;
                assert_same(&got.input, &expected, (dtype, op, on_gpu));
                assert_eq!(place, if on_gpu && has_shader(dtype, op) { "device" } else { "host" });
            }
        }
    });
}

#[test]
fn a_tab_splits_fuses_and_is_told_of_its_mistakes() {
    Stage::new(1, 1).with_tabs(async |group, _| {
        tell(&group, 1, json!({ "act": "tour" })).await;
        let reversed = group.split(0, 1).await.unwrap();
        let mut list = [vec![1_i32; 3], vec![2; 70_000]];
        reversed.all_reduce(webccl::Fused::new(&mut list), Op::Sum).await.unwrap();
        assert_eq!((reversed.rank(), list[0][2], list[1][69_999]), (1, 11, 22));
        let mut values = [3_u32, 9];
        group.all_reduce(&mut values, &webccl::CustomOp::host("larger", u32::max)).await.unwrap();
        assert_eq!(values, [5, 9]);
        for _ in 0..6 {
            group.all_reduce(&mut [0.0], Op::Xor).await.unwrap_err();
        }
        let refusals = receive_text(&group, 1).await;
        let causes = [
            "\"mean\" is not an operation",
            "a buffer is a typed array",
            "the options cannot have \"output\"",
            "an array of f32 cannot hold f16",
            "`deadline` must be a positive number of milliseconds",
            "the call's buffers overlap",
        ];
        assert_eq!(refusals.lines().count(), causes.len());
        for (refusal, cause) in refusals.lines().zip(causes) {
            assert!(refusal.starts_with(&format!("WebcclError: {cause}")), "{refusal}");
        }
        let error = group.all_reduce(&mut [0_f32; 2], Op::Sum).await.unwrap_err();
        assert!(error.to_string().contains("rank 1 called all-reduce of 3 f32"), "{error}");
    });
}

#[test]
fn a_tab_compresses_to_the_same_bits_as_a_native_rank() {
    Stage::new(1, 1).with_tabs(async |group, _| {
        for (wire, on_gpu) in
            [Wire::Bf16, Wire::Int8].into_iter().flat_map(|wire| [(wire, false), (wire, true)])
        {
            let request =
                Request { operator: Some(Op::Avg.into()), wire, ..Request::new(Collective::AllReduce) };
            let [ours, theirs] = [1.0_f32, 2.0].map(|phase| Buffers {
                input: (0..20_001).flat_map(|index| (index as f32 * phase).sin().to_le_bytes()).collect(),
                output: None,
            });
            order(&group, 1, &request, (DType::F32, Op::Avg), &theirs, on_gpu).await;
            let (result, stats) = ours.call(&group, request, DType::F32, None, 0).await;
            assert!(stats.bytes_received < ours.input.len() as u64 * 6 / 10, "{stats:?}");
            report(&group, 1, true).await.0.assert_eq(&result, (wire, on_gpu));
        }
    });
}

#[test]
fn the_link_alone_joins_a_benchmark() {
    let Some(chromium) = Chromium::find() else { return };
    for arguments in ["all-to-all --dtype bf16 --wire int8", "send --dtype u8"] {
        let mut command = webccl("run -n 1 --tabs 1 --");
        command.arg(binary()).args(["bench", "--json", "--bytes", "1002,70K"]).args(arguments.split(' '));
        let mut launcher = Running::start(&mut command);
        let _tab = chromium.open(&launcher.line_with("http://"));
        let ended = launcher.wait().succeeded();
        assert_eq!([ended.column("ranks"), ended.column("wrong")], [[2, 2], [0, 0]]);
    }
}

#[test]
#[ignore = "compiles for wasm32"]
fn one_rust_example_runs_natively_and_in_a_tab() {
    let Some((chromium, _)) = Chromium::find().zip(testing::gpu()) else { return };
    let page = tempfile::tempdir().unwrap();
    let status = Command::new(repository().join("native/examples/anywhere/build")).arg(page.path()).status();
    assert!(status.unwrap().success());

    let natively = run(webccl("run -n 2 --").arg(example("anywhere"))).succeeded().stdout;
    let mut command = webccl("run -n 1 --tabs 1 --page");
    let mut launcher = Running::start(command.arg(page.path()).arg("--").arg(example("anywhere")));
    let _tab = chromium.open(&launcher.line_with("http://"));
    let with_a_tab = launcher.wait().succeeded().stdout;
    assert!(with_a_tab.starts_with("pi is about 3.14") && with_a_tab.contains("2 on a GPU"), "{with_a_tab}");
    assert_eq!(natively, with_a_tab.repeat(2));
}
