//! What tells a user where the time goes: `webccl plan`, a group's waits, and the trace.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use webccl::{Algorithm, Collective, Group, Op, Request, Waits, testing};
use webccl_tests::browser::Chromium;
use webccl_tests::process::{Running, Served, actor, binary, ranks, run, webccl};
use webccl_tests::simulator::{self, Programs, Setup};

#[test]
fn plan_draws_rings_trees_and_leaves() {
    let plan = |arguments: &str, algorithm| {
        run(webccl(&format!("plan {arguments}")).env("WEBCCL_ALGORITHM", algorithm)).succeeded().stdout
    };
    let mixed = plan("all-reduce --ranks 5 --bytes 8M --bandwidth 100mbit,1gbit", "");
    assert!(
        mixed.lines().nth(3).is_some_and(|line| line.contains("1 leaf") && line.ends_with("chosen")),
        "{mixed}"
    );
    assert!(mixed.contains("double-tree") && mixed.contains("   1 ⇄ 0\n"), "{mixed}");
    for (arguments, algorithm, drawing) in [
        ("all-gather --ranks 4 --bytes 32", "ring", "Ring: 0 → 1 → 2 → 3 → 0\n"),
        ("reduce --ranks 3", "chain", "Chain: 2 → 1 → 0\n"),
        ("all-reduce --ranks 6", "double-tree", "3\n├─ 1\n│  ├─ 0\n│  └─ 2\n└─ 5\n   └─ 4\n"),
        ("all-reduce --ranks 4", "recursive-doubling", "   3 → 2, 1\n"),
        ("all-to-all --ranks 3", "", "   1 → 2, 0\n"),
        ("barrier --ranks 4096 --latency 1ms", "", "not drawn"),
    ] {
        let text = plan(arguments, algorithm);
        assert!(text.contains(drawing) && !text.contains("WEBCCL_ALGORITHM"), "{text}");
    }
    let unforced = plan("gather --ranks 4", "double-tree");
    assert!(unforced.contains("double-tree, which this gather does not have"), "{unforced}");
    let large = plan("all-reduce --ranks 65 --bytes 8M --latency 20ms", "");
    assert!(!large.contains("direct") && !large.contains("hierarchical"), "{large}");
    for (arguments, cause) in [
        ("send --ranks 2", "no collective"),
        ("all-reduce --ranks 4097", "4096"),
        ("all-reduce --ranks 2 --bandwidth 5", "like 100mbit"),
        ("all-reduce --ranks 2 --bandwidth 1gbit,1gbit,1gbit", "3 rates for 2 machines"),
        ("all-reduce --ranks 2 --op xor", "xor has no meaning for f32"),
    ] {
        run(&mut webccl(&format!("plan {arguments}"))).failed_with(&[cause]);
    }
}

#[test]
fn plan_names_what_a_real_group_uses_and_predicts_the_simulator() {
    for collective in ["all-reduce", "broadcast", "all-gather"] {
        let used = run(&mut ranks(3, &format!("bench {collective} --bytes 1K,1M --json"))).succeeded();
        let planned = ["1K", "1M"].map(|bytes| {
            let arguments = format!("plan {collective} --ranks 3 --bytes {bytes} --json");
            run(&mut webccl(&arguments)).succeeded().column("algorithm").remove(0)
        });
        assert_eq!(used.column("algorithm"), planned, "{collective}");
    }
    let mut setup = Setup::new(9);
    (setup.preferences.figures.bandwidth, setup.preferences.figures.latency) =
        (116_250_000, Duration::from_millis(1));
    let request = Request { operator: Some(Op::Sum.into()), ..Request::new(Collective::AllReduce) };
    let simulated = simulator::time(setup, &request, 4 << 20).0.as_secs_f64() * 1e6;
    let plan = run(&mut webccl("plan all-reduce --ranks 9 --bytes 4M --latency 1ms --json")).succeeded();
    let ratio = plan.column("time_us")[0].as_f64().unwrap() / simulated;
    assert!((0.8..1.2).contains(&ratio), "{ratio}");
}

/// Each of four simulated ranks' waits in a ring. Their clocks differ by seconds.
fn waits_in_a_ring(bandwidths: &[u64], late: Option<usize>) -> Vec<Vec<Waits>> {
    let mut programs = Programs::new(Setup { bandwidths: bandwidths.into(), ..Setup::new(4) });
    let results = Rc::new(RefCell::new(BTreeMap::new()));
    for _ in 0..4 {
        let results = results.clone();
        let program = async move |rank, driver| {
            let group = Group::on(driver, None).await.unwrap();
            group.barrier().await.unwrap();
            group
                .all_reduce(vec![1_u32; 1 << 18], Op::Sum)
                .algorithm(Algorithm::Ring)
                .channels(1)
                .await
                .unwrap();
            results.borrow_mut().insert(rank, group.waits());
            group.close().await.unwrap();
        };
        programs.spawn(None, program).unwrap();
    }
    late.inspect(|&rank| programs.keep_busy(rank, Duration::from_millis(200)));
    while !programs.unfinished().is_empty() {
        programs.step();
    }
    results.take().into_values().collect()
}

#[test]
fn waits_tell_a_late_rank_from_a_slow_link() {
    let total =
        |waits: &[Waits], part: fn(&Waits) -> Duration| waits.iter().map(part).sum::<Duration>().as_millis();
    for (rank, waits) in waits_in_a_ring(&[], Some(2)).iter().enumerate() {
        let [for_ranks, for_links] =
            [total(waits, |waits| waits.for_rank), total(waits, |waits| waits.for_link)];
        assert!(
            for_links < 5 && if rank == 2 { for_ranks < 5 } else { for_ranks > 190 },
            "{rank}: {waits:?}"
        );
    }
    // 1.5 MiB pass rank 2's port each way.
    let all = waits_in_a_ring(&[1 << 30, 1 << 30, 15 << 20, 1 << 30], None);
    assert!(all[2][1].for_link.min(all[3][2].for_link) > Duration::from_millis(80), "{all:?}");
    assert!(total(&all[0], |waits| waits.for_link) + total(&all[1], |waits| waits.for_link) < 10, "{all:?}");
}

/// A trace's spans, by rank.
struct Timeline(BTreeMap<usize, Vec<Value>>);

impl Timeline {
    fn of(mut command: Command, run: impl FnOnce(&mut Command)) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        run(command.env("WEBCCL_TRACE", file.path()));
        let events: Vec<Value> = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        let (mut spans, mut ends) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for span in events.iter().filter(|event| event["ph"] == "X") {
            let [start, length] = ["ts", "dur"].map(|field| span[field].as_f64().unwrap());
            let before = ends.insert(span["tid"].as_u64(), start + length).unwrap_or(0.0);
            assert!(start + 1e-4 >= before, "Perfetto drops spans that overlap on a track: {span}");
            spans.entry(span["pid"].as_u64().unwrap() as usize - 1).or_default().push(span.clone());
        }
        Self(spans)
    }

    fn kinds(&self, rank: usize) -> BTreeSet<&str> {
        self.0[&rank].iter().map(|span| span["cat"].as_str().unwrap()).collect()
    }

    fn milliseconds(&self, rank: usize, prefix: &str) -> f64 {
        let named = self.0[&rank].iter().filter(|span| span["name"].as_str().unwrap().starts_with(prefix));
        named.map(|span| span["dur"].as_f64().unwrap() / 1e3).sum()
    }
}

#[test]
fn a_trace_has_all_that_a_native_rank_and_a_tab_do_on_one_clock() {
    let Some((_, chromium)) = testing::gpu().zip(Chromium::find()) else { return };
    let mut command = webccl("run -n 1 --tabs 1 --");
    command.arg(binary()).args("bench all-reduce --bytes 1M --memory gpu --json".split(' '));
    command.env("WEBCCL_KERNELS", "device").env("WEBCCL_ALGORITHM", "ring");
    let timeline = Timeline::of(command, |command| {
        let mut launcher = Running::start(command);
        let _tab = chromium.open(&launcher.line_with("http://"));
        launcher.wait().succeeded();
    });
    for rank in 0..2 {
        let kinds = timeline.kinds(rank);
        assert!(
            ["call", "download", "kernel", "transfer", "upload"].iter().all(|kind| kinds.contains(kind)),
            "{kinds:?}"
        );
    }
    assert!(timeline.milliseconds(0, "GPU kernel") > 0.0);
    // No rank can end an all-reduce before the other has begun it.
    let [ours, theirs] = [0, 1].map(|rank| {
        let is_last = |span: &&Value| span["name"].as_str().unwrap().starts_with("all-reduce of 262144 f32");
        let span = timeline.0[&rank].iter().rfind(is_last).unwrap();
        [span["ts"].as_f64().unwrap(), span["ts"].as_f64().unwrap() + span["dur"].as_f64().unwrap()]
    });
    assert!(ours[0] < theirs[1] + 50e3 && theirs[0] < ours[1] + 50e3, "{ours:?} {theirs:?}");
}

#[test]
fn a_trace_names_a_late_rank_and_is_whole_after_a_failure() {
    let timeline = Timeline::of(webccl("serve --ranks 2"), |serve| {
        let hub = Served::start(serve);
        let ranks = [
            hub.join(0, actor("barrier loop:1 barrier")),
            hub.join(1, actor("barrier sleep:2 loop:1 sleep:1 exit")),
        ];
        ranks.into_iter().for_each(|rank| drop(rank.wait()));
        hub.process.wait().failed_with(&["rank 1 was lost"]);
    });
    let [waited, other] = [timeline.milliseconds(0, "waits for rank 1"), timeline.milliseconds(1, "waits")];
    assert!(
        waited > 1000.0 && other < 1000.0 && timeline.milliseconds(1, "transfer") < 1000.0,
        "{waited} {other}"
    );
}

#[test]
fn a_trace_is_written_or_its_absence_explained() {
    let alone = Timeline::of(actor("all-reduce:8:f32:sum"), |command| drop(run(command).succeeded()));
    assert!(alone.kinds(0).contains("call"));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("missing/trace.json");
    run(ranks(2, "bench barrier").env("WEBCCL_TRACE", &path))
        .failed_with(&["cannot write a trace to", "missing"]);
    let (hub, mut rank) = (Served::start(&mut webccl("serve --ranks 1")), actor("barrier"));
    rank.env("WEBCCL_TRACE", &path);
    assert!(
        hub.join(0, rank).wait().succeeded().stderr.contains("WEBCCL_TRACE is not set where the hub runs")
    );
}
