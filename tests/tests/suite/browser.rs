//! Chromium tabs as ranks.

use serde_json::json;
use strum::VariantArray;
use webccl::{
    Algorithm, Collective, DType, Error, Group, Hub, HubSettings, Op, Rank, ReducedOn, Request, Settings,
    testing,
};
use webccl_tests::browser::{Chromium, Tab};
use webccl_tests::case::{Buffers, Case, assert_same};
use webccl_tests::process::{Running, example, repository, webccl};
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

/// Runs `rank` on the native ranks of a group whose last ranks are tabs of `tests/pages/puppet`.
fn with_puppets(natives: usize, tabs: usize, max_segment: u32, rank: impl AsyncFn(Group, &[Tab]) + Sync) {
    let Some(chromium) = Chromium::find() else { return };
    let mut settings = HubSettings::new(natives + tabs);
    (settings.reserved, settings.page) = (natives, Some(repository().join("tests/pages/puppet")));
    let hub = Hub::start(settings).unwrap();
    let tabs: Vec<_> = (0..tabs).map(|_| chromium.open(&hub.url())).collect();
    let run = |number| {
        let mut settings = Settings::for_url(hub.url());
        (settings.rank, settings.kernels, settings.preferences.max_segment) =
            (Some(number), Some(ReducedOn::Device), max_segment);
        pollster::block_on(async { rank(Group::with_settings(settings).await.unwrap(), &tabs).await });
    };
    let (done, is_done) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        for (number, done) in vec![done; natives].into_iter().enumerate() {
            scope.spawn(move || (run(number), done));
        }
        // A tab that never joins would keep the ranks waiting; without the hub they fail.
        is_done.recv_timeout(4 * webccl_tests::process::HANG).ok();
        hub.exited(natives, "no tab joined".into());
    });
}

async fn send_bytes(group: &Group, tab: Rank, bytes: &[u8]) {
    group.send(&[bytes.len() as u32], tab, 0).await.unwrap();
    group.send(bytes, tab, 0).await.unwrap();
}

async fn receive_bytes(group: &Group, tab: Rank) -> Vec<u8> {
    let mut len = [0_u32];
    group.receive(&mut len, tab, 0).await.unwrap();
    group.receive(vec![0; len[0] as usize], tab, 0).start().await.unwrap().0
}

/// Tells a puppet to make a call, on a GPUBuffer or on a typed array.
async fn order(
    group: &Group,
    tab: Rank,
    request: &Request,
    (dtype, op): (DType, Op),
    buffers: &Buffers,
    on_gpu: bool,
) {
    let op = if let Op::ScaledSum(scale) = op { json!({ "scale": scale }) } else { json!(op.to_string()) };
    let options = json!({ "algorithm": request.algorithm, "channels": request.channels, "counts": request.counts, "receiveCounts": request.receive_counts });
    let order = json!({
        "collective": request.collective.to_string(), "dtype": dtype, "size": dtype.size(), "op": op, "root": request.root, "options": options,
        "onGpu": on_gpu, "inPlace": buffers.output.is_none(),
    });
    for bytes in [order.to_string().as_bytes(), &buffers.input].into_iter().chain(buffers.output.as_deref()) {
        send_bytes(group, tab, bytes).await;
    }
}

/// A puppet's buffers after its call, and where it reduced them.
async fn report(group: &Group, tab: Rank, in_place: bool) -> (Buffers, String) {
    let place = String::from_utf8(receive_bytes(group, tab).await).unwrap();
    let input = receive_bytes(group, tab).await;
    (Buffers { input, output: if in_place { None } else { Some(receive_bytes(group, tab).await) } }, place)
}

#[test]
fn two_tabs_make_random_calls_directly_and_through_the_relay() {
    let cases: Vec<_> =
        (0..120).map(|seed| Case::random(seed, 3, if seed % 15 == 0 { 400_001 } else { 3000 })).collect();
    with_puppets(1, 2, u32::MAX, async |group, _| {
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
    // As in the mixed group, the last rank is on a machine of its own.
    let machine =
        |settings: &mut Settings| settings.machine = (settings.rank == Some(2)).then(|| "another".into());
    let on_hosts = testing::run_with(HubSettings::new(3), machine, async |group| {
        let mut results = Vec::new();
        for (algorithm, dtype, inputs) in calls() {
            results.push(
                in_place(&inputs[group.rank()]).call(&group, request(algorithm), dtype, None, 0).await.0,
            );
        }
        results
    });
    with_puppets(2, 1, 1 << 14, async |group, _| {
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

#[test]
fn a_tabs_wgsl_and_wasm_kernels_match_the_reference_on_special_values_and_random_bits() {
    with_puppets(1, 1, u32::MAX, async |group, _| {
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
    with_puppets(1, 1, u32::MAX, async |group, _| {
        send_bytes(&group, 1, br#"{ "tour": true }"#).await;
        let reversed = group.split(0, 1).await.unwrap();
        let mut list = [vec![1_i32; 3], vec![2; 70_000]];
        reversed.all_reduce(webccl::Fused::new(&mut list), Op::Sum).await.unwrap();
        assert_eq!((reversed.rank(), list[0][2], list[1][69_999]), (1, 11, 22));
        let mut values = [3_u32, 9];
        group.all_reduce(&mut values, &webccl::CustomOp::host("larger", u32::max)).await.unwrap();
        assert_eq!(values, [5, 9]);
        for _ in 0..5 {
            group.all_reduce(&mut [0.0], Op::Xor).await.unwrap_err();
        }
        let refusals = String::from_utf8(receive_bytes(&group, 1).await).unwrap();
        let causes = [
            "\"mean\" is not an operation",
            "a buffer is a typed array",
            "the options cannot have \"output\"",
            "an array of f32 cannot hold f16",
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
fn a_tab_that_ends_is_named() {
    with_puppets(1, 1, u32::MAX, async |group, tabs| {
        let pending = group.barrier().start();
        tabs[0].kill();
        assert!(matches!(pending.await.unwrap_err().error, Error::RankLost { rank: 1, .. }));
    });
}
