//! Kinds of link, and plans for uneven ones.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use webccl::{Group, HubSettings, LinkKind, Op, Settings, Stats, testing};
use webccl_tests::simulator::{Programs, Setup};

#[test]
fn frames_of_every_length_pass_both_kinds_of_local_link() {
    // With a second machine the segments are longer than a ring's records.
    for (shares_memory, machines, kind) in
        [(true, 1, LinkKind::SharedMemory), (true, 2, LinkKind::SharedMemory), (false, 1, LinkKind::Loopback)]
    {
        let adjust = |settings: &mut Settings| {
            settings.preferences.shares_memory = shares_memory || settings.rank != Some(1);
            settings.machine = settings.rank.map(|rank| (rank / 4 % machines).to_string());
        };
        testing::run_with(HubSettings::new(5), adjust, async |group| {
            let mut random = fastrand::Rng::with_seed(6);
            for call in 0..120 {
                let len = random.usize(..2 << (call % 20));
                let expected: Vec<_> = (0..len).map(|index| (index % 251 + call) as u8).collect();
                let mut bytes = if group.rank() == call % 5 { expected.clone() } else { vec![0; len] };
                group.broadcast(&mut bytes, call % 5).await.unwrap();
                assert!(bytes == expected);
                // Long enough for the others to fall asleep, as readers and as writers.
                std::thread::sleep(Duration::from_millis(if random.usize(..15) == group.rank() {
                    4
                } else {
                    0
                }));
            }
            let kind = if cfg!(target_os = "linux") { kind } else { LinkKind::Loopback };
            assert!(group.rank() != 0 || group.links()[1] == Some(kind));
        });
    }
}

#[test]
fn a_writer_that_fell_asleep_on_a_full_ring_is_woken() {
    testing::run(2, async |group| {
        group.barrier().await.unwrap();
        let mut bytes = vec![group.rank() as u8; 3 << 19];
        std::thread::sleep(Duration::from_millis(50 * group.rank() as u64));
        group.broadcast(&mut bytes, 0).deadline(Duration::from_secs(20)).await.unwrap();
        assert!(bytes.iter().all(|&byte| byte == 0));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn shared_memory_is_private_and_nameless_and_gives_way_to_websocket() {
    use std::process::Command;

    use webccl_tests::process::{Served, actor, example, webccl};

    let hub = Served::start(&mut webccl("serve --ranks 2"));
    let mut ranks = [0, 1].map(|rank| hub.join(rank, actor("loop:ever")));
    ranks[0].line_with("working");
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", ranks[0].child.id())).unwrap();
    let shared: Vec<_> = maps.lines().filter(|line| line.contains("rw-s")).collect();
    assert!(
        matches!(shared[..], [only] if only.contains("/memfd:webccl-") && only.ends_with("(deleted)")),
        "{shared:?}"
    );

    if !nix::unistd::geteuid().is_root() {
        return testing::skip("acting as another user or container needs root");
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::copy(example("actor"), folder.path().join("actor")).unwrap();
    for apart in ["setpriv --reuid 65534", "unshare --pid --fork --kill-child --mount-proc"] {
        for odd in 0..2 {
            let hub = Served::start(&mut webccl("serve --ranks 2"));
            let mut command = Command::new("env");
            command.args(apart.split(' ')).arg(folder.path().join("actor")).arg("loop:2");
            for rank in [hub.join(odd, command), hub.join(1 - odd, actor("loop:2"))] {
                assert!(rank.wait().succeeded().stdout.contains("Loopback"), "{apart}");
            }
        }
    }
}

const GIGABIT: u64 = 125_000_000;
const BYTES: usize = 2 << 20;

/// How long the group took to form, how long an all-reduce then took, and what each rank did in it.
fn all_reduce_on(bandwidths: &[u64], ranks_per_machine: usize, latency: Duration) -> (f64, f64, Vec<Stats>) {
    let mut setup = Setup::new(bandwidths.len());
    (setup.preferences.measures, setup.preferences.figures.latency) = (true, latency);
    (setup.bandwidths, setup.ranks_per_machine) = (bandwidths.into(), ranks_per_machine);
    let (mut programs, results) = (Programs::new(setup), Rc::new(RefCell::new(Vec::new())));
    for _ in bandwidths {
        let results = results.clone();
        let program = async move |rank, driver: std::sync::Arc<dyn webccl_core::Driver>| {
            let joined = driver.now();
            let group = Group::on(driver.clone(), None).await.unwrap();
            let formed = driver.now() - joined;
            group.barrier().await.unwrap();
            let (start, mut values) = (driver.now(), vec![rank as u32; BYTES / 4]);
            let stats = group.all_reduce(&mut values, Op::Sum).await.unwrap();
            assert!(values.iter().all(|&sum| sum as usize == (0..group.size()).sum::<usize>()));
            results.borrow_mut().push((rank, formed, driver.now() - start, stats));
            group.close().await.unwrap();
        };
        programs.spawn(None, program).unwrap();
    }
    while !programs.unfinished().is_empty() {
        programs.step();
        let simulator = programs.simulator();
        assert!(simulator.notices.is_empty(), "{:?}", simulator.notices);
    }
    let mut results = results.take();
    results.sort_by_key(|result| result.0);
    let [formed, taken] =
        [results.iter().map(|result| result.1).max(), results.iter().map(|result| result.2).max()];
    (
        formed.unwrap().as_secs_f64(),
        taken.unwrap().as_secs_f64(),
        results.into_iter().map(|result| result.3).collect(),
    )
}

#[test]
fn a_slow_rank_is_found_and_carries_each_byte_once_each_way_at_once() {
    for slow in [0, 2, 4] {
        let mut bandwidths = [GIGABIT; 5];
        bandwidths[slow] /= 10;
        let (formed, taken, stats) = all_reduce_on(&bandwidths, 1, Duration::from_micros(50));
        assert_eq!([stats[slow].bytes_sent, stats[slow].bytes_received], [BYTES as u64; 2]);
        assert!(formed < 1.0 && taken < 1.15 * BYTES as f64 / bandwidths[slow] as f64, "{formed} {taken}");
        assert_eq!(stats[0].call, 2);
    }
}

#[test]
fn faster_ranks_take_larger_shares() {
    let (_, taken, stats) = all_reduce_on(
        &[GIGABIT, GIGABIT, GIGABIT / 3, GIGABIT / 3, GIGABIT / 3, GIGABIT / 3],
        1,
        Duration::from_micros(50),
    );
    let by_ring = 2.0 * 5.0 / 6.0 * BYTES as f64 / (GIGABIT / 3) as f64;
    assert!(
        stats[0].bytes_sent > 2 * stats[2].bytes_sent && taken < 0.85 * by_ring,
        "{taken} {by_ring} {stats:?}"
    );
}

#[test]
fn ranks_that_share_a_slow_port_do_not_each_send_all_through_it() {
    let bandwidths: Vec<_> = (0..12).map(|rank| if rank < 8 { GIGABIT } else { GIGABIT / 10 }).collect();
    let (.., stats) = all_reduce_on(&bandwidths, 4, Duration::from_micros(50));
    assert_eq!(stats[8].algorithm, webccl::Algorithm::Hierarchical);
    assert!(stats[8].bytes_sent > BYTES as u64, "it is a leaf");
}

#[test]
fn a_long_delay_is_measured_within_a_second_and_paid_once() {
    let (formed, taken, stats) = all_reduce_on(&[GIGABIT; 4], 1, Duration::from_millis(20));
    assert!(
        formed < 1.0 && taken < 0.040 + 2.5 * BYTES as f64 / GIGABIT as f64,
        "{formed} {taken} {stats:?}"
    );
}
