//! The npm package in every runtime, and the tests in `tests/js`.

use serde_json::json;
use strum::VariantArray;
use webccl::{Collective, DType, Group, Op, ReducedOn, Request, testing};
use webccl_tests::browser::{Chromium, Firefox};
use webccl_tests::case::{Buffers, Case};
use webccl_tests::process::{Running, binary, repository};
use webccl_tests::puppet::{Stage, order, receive_text, report, tell};
use webccl_tests::reference::{has_shader, hostile_inputs};
use webccl_tests::runtimes::{deno, node, workerd};

const SIZE: usize = 7;
const PUPPETS: std::ops::Range<usize> = 2..SIZE;

/// Rank 0 reduces on the host, and rank 1 on the native adapter.
#[test]
#[ignore = "needs Firefox, Deno, Node and workerd"]
fn seven_kinds_of_rank_run_every_collective_with_the_same_bits() {
    let found =
        || Some((testing::gpu()?, Chromium::find()?, Firefox::find()?, [deno()?, node()?, workerd()?]));
    let Some((gpu, chromium, firefox, runtimes)) = found() else { return };
    let stage = Stage { max_segment: 1 << 15, ..Stage::new(2, PUPPETS.len()) };
    let hub = stage.hub();
    let _tabs = [chromium.open(&hub.url()), firefox.open(&hub.url())];
    let arguments: [&[_]; 3] = [
        &["run", "--no-config", "--allow-net", "--allow-read", "--allow-env", "--unstable-webgpu", "deno.js"],
        &["node.js"],
        &["test", "workerd.capnp"],
    ];
    let folder = repository().join("tests/pages/puppet");
    let start = |(mut command, arguments): (std::process::Command, &[_])| {
        Running::start(command.args(arguments).env("WEBCCL_URL", hub.url()).current_dir(&folder))
    };
    let runtimes: Vec<_> = runtimes.into_iter().zip(arguments).map(start).collect();

    let cases: Vec<_> = (Collective::VARIANTS.iter().filter(|collective| !collective.is_message()))
        .flat_map(|&collective| {
            let cases = (0..).map(|seed| Case::random(seed, SIZE, 30_001));
            let is_long =
                |case: &Case| collective == Collective::Barrier || case.counts[0].iter().sum::<usize>() > 99;
            cases
                .filter(move |case| case.collective == collective && is_long(case))
                .take(2)
                .collect::<Vec<_>>()
        })
        .collect();
    stage.run(&hub, async |settings| {
        let group = Group::with_settings(settings).await.unwrap();
        let gpu = Some(&gpu).filter(|_| group.rank() == 1);
        let roster = group.roster();
        let has_gpu = |rank: usize| !["Node", "workerd"].contains(&&*roster[rank].name);
        let puppets = if group.rank() == 0 { PUPPETS } else { 0..0 };
        for puppet in puppets.clone() {
            tell(&group, puppet, json!({ "act": "describe" })).await;
            let adapter = receive_text(&group, puppet).await;
            let expected = if has_gpu(puppet) { "(WebGPU" } else { "wasm SIMD (no WebGPU)" };
            assert!(adapter.contains(expected), "{} uses {adapter}", roster[puppet].name);
        }

        // Makes a call on every rank, and returns all the buffers that this rank can see afterwards.
        let call = async |request: &dyn Fn(usize) -> Request, (dtype, op), before: &[Buffers]| {
            for puppet in puppets.clone() {
                order(&group, puppet, &request(puppet), (dtype, op), &before[puppet], true).await;
            }
            let (own, stats) = before[group.rank()].call(&group, request(group.rank()), dtype, gpu, 0).await;
            let is_shaded = request(0).collective.reduces() && has_shader(dtype, op);
            assert!(!is_shaded || (stats.reduced_on == Some(ReducedOn::Device)) == gpu.is_some());
            let mut after = vec![(group.rank(), own)];
            for puppet in puppets.clone() {
                let (buffers, place) = report(&group, puppet, before[puppet].output.is_none()).await;
                assert!(
                    !is_shaded || (place == "device") == has_gpu(puppet),
                    "{}: {place}",
                    roster[puppet].name
                );
                after.push((puppet, buffers));
            }
            after
        };
        for case in &cases {
            let (before, expected): (Vec<_>, Vec<_>) = case.buffers().into_iter().unzip();
            for (rank, after) in call(&|rank| case.request(rank), (case.dtype, case.op), &before).await {
                after.assert_eq(&expected[rank], (&roster[rank].name, case));
            }
        }

        // With subnormals, NaNs and sums whose order shows, no reference knows the bits, but all must agree.
        for dtype in [DType::F32, DType::F16] {
            let before: Vec<_> = hostile_inputs(dtype, SIZE, 30_001, 5)
                .into_iter()
                .map(|input| Buffers { input, output: None })
                .collect();
            let request = |_| Request {
                operator: Some(Op::Avg.into()),
                // In this algorithm four of the seven ranks each compute the whole result.
                algorithm: Some(webccl::Algorithm::RecursiveDoubling),
                ..Request::new(Collective::AllReduce)
            };
            let after = call(&request, (dtype, Op::Avg), &before).await;
            for (rank, theirs) in &after {
                theirs.assert_eq(&after[0].1, (&roster[*rank].name, dtype));
            }
            if group.rank() == 1 {
                group.send(&after[0].1.input, 0, 1).await.unwrap();
            } else {
                let theirs = group.receive(vec![0_u8; before[0].input.len()], 1, 1).start().await.unwrap().0;
                assert!(theirs == after[0].1.input);
            }
        }

        // A message goes round the puppets, and each adds its rank.
        if group.rank() == 0 {
            for puppet in PUPPETS {
                tell(&group, puppet, json!({ "act": "passOn" })).await;
            }
            group.send(&[0.5, 0.0], PUPPETS.start, 7).await.unwrap();
            let mut message = [0.0; 2];
            group.receive(&mut message, SIZE - 1, 7).await.unwrap();
            assert_eq!(message, [0.5 + PUPPETS.sum::<usize>() as f64, (SIZE - 2) as f64]);
            for puppet in PUPPETS {
                tell(&group, puppet, json!({ "act": "end" })).await;
            }
        }
        group.close().await.unwrap();
    });
    // Nothing that webccl started keeps a runtime alive.
    runtimes.into_iter().for_each(|runtime| drop(runtime.wait().succeeded()));
}

fn run_script(name: &str) {
    let Some((mut node, chromium)) = node().zip(Chromium::find()) else { return };
    node.arg(repository().join("tests/js").join(name)).env("WEBCCL", binary()).env("CHROMIUM", chromium.0);
    let output = node.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}\n{stderr}");
}

#[test]
#[ignore = "needs Playwright"]
fn the_page_does_what_a_visitor_expects() {
    run_script("page.test.js");
}

#[test]
#[ignore = "needs Playwright"]
fn the_manuals_samples_run() {
    run_script("manual.test.js");
}

#[test]
#[ignore = "needs Playwright"]
fn options_sub_groups_and_deadlines_work_in_node() {
    run_script("options.test.js");
}

#[test]
#[ignore = "installs Vite and TensorFlow.js"]
fn the_packed_tarball_works_in_a_fresh_project() {
    run_script("package.test.js");
}
