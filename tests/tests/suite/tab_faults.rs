//! Tabs that close, crash, block, give up, come and go.

use std::time::Duration;

use serde_json::{Value, json};
use webccl::{Elastic, Error, Group, Op, Rank};
use webccl_tests::browser::{Chromium, Firefox};
use webccl_tests::process::HANG;
use webccl_tests::puppet::{Stage, end_puppets, receive_text, tell};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Recovers, and returns what the puppet that is then rank 1 had caught.
async fn recover(group: &Group) -> (Vec<Option<Rank>>, Value) {
    let recovered = group.recover().await.unwrap();
    let caught = serde_json::from_str(&receive_text(&recovered.group, 1).await).unwrap();
    tell(&recovered.group, 1, json!({ "act": "block", "milliseconds": 0 })).await;
    recovered.group.barrier().await.unwrap();
    end_puppets(&recovered.group, 1).await.unwrap();
    (recovered.ranks, caught)
}

#[test]
fn a_tab_that_is_killed_or_closed_is_named_and_the_others_recover() {
    for is_killed in [true, false] {
        Stage::new(1, 2).with_tabs(async |group, tabs| {
            let pending = group.receive(vec![0_u8], None, 9).start();
            if is_killed {
                tabs[0].kill();
            } else {
                tell(&group, 1, json!({ "act": "closeTab" })).await;
            }
            let Error::RankLost { rank: lost, .. } = pending.await.unwrap_err().error else { panic!() };
            assert!(lost == 1 || (is_killed && lost == 2));
            let (ranks, caught) = recover(&group).await;
            assert_eq!(ranks, if lost == 1 { [Some(0), None, Some(1)] } else { [Some(0), Some(1), None] });
            assert_eq!(
                [&caught["kind"], &caught["rank"], &caught["ranks"]],
                [&json!("RankLost"), &json!(lost), &json!(ranks)]
            );
        });
    }
}

async fn block_for_twice_the_timeout(group: &Group) -> webccl::Result<()> {
    tell(group, 1, json!({ "act": "block", "milliseconds": 2 * TIMEOUT.as_millis() })).await;
    group.barrier().await.map(drop)
}

fn is_waited_for_while_it_blocks<T>(start_puppet: impl FnOnce(&str) -> T) {
    let stage = Stage { timeout: TIMEOUT, ..Stage::new(1, 1) };
    let hub = stage.hub();
    let _puppet = start_puppet(&hub.url());
    stage.run(&hub, async |settings| {
        let group = Group::with_settings(settings).await.unwrap();
        block_for_twice_the_timeout(&group).await.unwrap();
        // Nor does the tab, once it wakes, take the hub for lost.
        tell(&group, 1, json!({ "act": "end" })).await;
        group.close().await.unwrap();
    });
}

#[test]
fn a_tab_that_blocks_its_main_thread_is_waited_for() {
    let Some(chromium) = Chromium::find() else { return };
    is_waited_for_while_it_blocks(|url| chromium.open(url));
}

#[test]
#[ignore = "needs Firefox"]
fn a_firefox_tab_that_blocks_its_main_thread_is_waited_for() {
    let Some(firefox) = Firefox::find() else { return };
    is_waited_for_while_it_blocks(|url| firefox.open(url));
}

#[test]
fn without_workers_the_main_thread_answers_the_hub_until_it_blocks() {
    Stage { timeout: TIMEOUT, query: "no-workers", ..Stage::new(1, 1) }.with_tabs(async |group, _| {
        std::thread::sleep(TIMEOUT + TIMEOUT / 2);
        tell(&group, 1, json!({ "act": "describe" })).await;
        receive_text(&group, 1).await;
        let result = block_for_twice_the_timeout(&group).await;
        assert!(matches!(result, Err(Error::RankLost { rank: 1, .. })), "{result:?}");
    });
}

/// A hidden tab's timers are slowed down. Here they never fire at all.
#[test]
fn a_tab_meets_its_deadline_without_the_pages_timers() {
    Stage { query: "no-timers", ..Stage::new(1, 1) }.with_tabs(async |group, _| {
        tell(&group, 1, json!({ "act": "hurry" })).await;
        let error = group.receive(&mut [0_u8], 1, 9).await.unwrap_err();
        assert!(matches!(&error, Error::Deadline { rank: 1, late, .. } if late == &[0]), "{error}");
        let (_, caught) = recover(&group).await;
        assert_eq!([&caught["kind"], &caught["rank"]], [&json!("Deadline"), &json!(0)]);
    });
}

#[test]
fn an_aborted_call_fails_the_group_with_the_signals_reason() {
    Stage::new(1, 1).with_tabs(async |group, _| {
        tell(&group, 1, json!({ "act": "abort" })).await;
        let error = group.receive(&mut [0_u8], 1, 9).await.unwrap_err();
        assert!(error.to_string().starts_with("rank 1 failed: RangeError: enough"), "{error}");
        assert_eq!(recover(&group).await.1["text"], "RangeError: enough");
    });
}

#[test]
fn a_lost_device_fails_the_call_on_every_rank() {
    Stage::new(1, 1).with_tabs(async |group, _| {
        tell(&group, 1, json!({ "act": "loseDevice" })).await;
        let error = group.all_reduce(&mut [0_f32; 1000], Op::Sum).await.unwrap_err();
        assert!(error.to_string().starts_with("rank 1 failed: the GPU"), "{error}");
        assert_eq!(recover(&group).await.1["kind"], "RankFailed");
    });
}

#[test]
fn a_tab_joins_an_elastic_group_gets_its_state_and_leaves() {
    let Some(chromium) = Chromium::find() else { return };
    let stage = Stage { query: "elastic", ..Stage::new(1, 0) };
    let hub = stage.hub();
    stage.run(&hub, async |settings| {
        let mut elastic = Elastic::with_settings(settings, 1).await.unwrap();
        let _tab = chromium.open(&stage.page(&hub));
        let (mut state, mut visits, start) = ([vec![30], vec![12; 70_000]], 0, std::time::Instant::now());
        while visits == 0 || elastic.group().size() > 1 {
            assert!(start.elapsed() < HANG);
            elastic.sync(webccl::Fused::new(&mut state)).await.unwrap();
            let (mut sums, steps) = ([1000, 0], elastic.steps() as i32);
            let contributors = elastic.all_reduce(&mut sums, Op::Sum).await.unwrap().contributors;
            if let [_, visitor] = &contributors[..] {
                assert_eq!((&*visitor.name, sums), ("visitor", [1042, steps]));
                visits += 1;
            } else {
                assert_eq!(sums, [1000, 0]);
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        assert_eq!(visits, 3);
        elastic.close().await.unwrap();
    });
}
