//! Elastic groups, over real links.

use futures::FutureExt;
use futures::future::join;
use pollster::block_on;
use webccl::{Elastic, Error, Fused, Hub, HubSettings, Op, Replicas, Settings, testing};

fn founders<const N: usize>(min_size: usize) -> (Hub, [Elastic; N]) {
    let hub = Hub::start(HubSettings::new(N)).unwrap();
    let found = |rank: usize| {
        let mut settings = Settings::for_url(hub.url());
        (settings.rank, settings.name) = (Some(rank), Some(format!("founder {rank}")));
        Elastic::with_settings(settings, min_size)
    };
    let groups = block_on(futures::future::try_join_all((0..N).map(found))).unwrap();
    (hub, groups.try_into().unwrap())
}

#[test]
fn a_group_of_one_needs_no_hub() {
    block_on(async {
        let mut group = Elastic::with_settings(Settings::default(), 1).await.unwrap();
        let mut values = [3, 4];
        group.sync(&mut values).await.unwrap();
        assert_eq!(group.all_reduce(&mut values, Op::Avg).await.unwrap().contributors.len(), 1);
        assert_eq!((values, group.steps()), ([3, 4], 1));
        group.close().await.unwrap();
        assert!(matches!(Elastic::with_settings(Settings::default(), 2).await, Err(Error::Setup(_))));
    });
}

#[test]
fn every_kind_of_buffer_gets_the_result() {
    let (_hub, [mut one, mut other]) = founders(2);
    let gpu = testing::gpu();
    let work = async |group: &mut Elastic| {
        let rank = group.group().rank() as i32;
        let (mut state, mut output) = ([rank + 5], [0]);
        assert_eq!(group.sync(&mut state).await.unwrap().newcomers[0].name, "founder 1");
        group.all_reduce((&[rank + 1], &mut output), Op::Sum).await.unwrap();
        let (mut list, mut replicas) = ([vec![rank], vec![1, 2]], [[1], [2]]);
        group.all_reduce(Fused::new(&mut list), Op::Sum).await.unwrap();
        group.all_reduce(Replicas(replicas.iter_mut().collect()), Op::Sum).await.unwrap();
        assert_eq!((state, output, list, replicas), ([5], [3], [vec![1], vec![2, 4]], [[6], [6]]));
        assert!(matches!(group.all_reduce(&[1], Op::Sum).await, Err(Error::Refused(_))));
        if let Some(gpu) = &gpu {
            let buffer = gpu.upload(&[7, rank, 7]);
            group.all_reduce(gpu.slice::<i32>(&buffer, 1..2), Op::Sum).await.unwrap();
            let mut all = [0; 3];
            group.group().broadcast_local(gpu.slice::<i32>(&buffer, ..), &mut all).await.unwrap();
            assert_eq!(all, [7, 1, 7]);
        }
    };
    block_on(join(work(&mut one), work(&mut other)));
    assert_eq!(block_on(join(one.close(), other.close())), (Ok(()), Ok(())));
}

#[test]
fn members_that_disagree_keep_their_input_and_can_go_on() {
    let (_hub, [mut one, mut other]) = founders(1);
    let work = async |group: &mut Elastic, op| {
        let mut values = [1; 100];
        assert!(matches!(group.all_reduce(&mut values, op).await, Err(Error::Mismatch { .. })));
        group.all_reduce(&mut values, Op::Sum).await.unwrap();
        assert_eq!(values, [2; 100]);
    };
    block_on(join(work(&mut one, Op::Sum), work(&mut other, Op::Max)));
}

#[test]
fn a_newcomer_with_another_state_is_turned_away_alone() {
    let (hub, [mut member]) = founders(1);
    let mut state = [1, 2];
    block_on(member.sync(&mut state)).unwrap();
    let newcomer = std::thread::spawn({
        let url = hub.url();
        move || block_on(async { Elastic::join(&url, 1).await?.sync(&mut [0; 3]).await })
    });
    while !newcomer.is_finished() {
        assert!(block_on(member.sync(&mut state)).unwrap().newcomers.is_empty());
    }
    let error = newcomer.join().unwrap().unwrap_err();
    assert!(
        matches!(&error, Error::Dropped(cause) if cause.contains("2 i32") && cause.contains("3 i32")),
        "{error}"
    );
}

#[test]
fn below_its_minimum_a_group_keeps_its_input_and_waits_for_newcomers() {
    let (hub, [mut stayer, mut leaver]) = founders(2);
    let (mut state, mut values) = ([9], [4]);
    let synced = block_on(join(stayer.sync(&mut state), leaver.sync(&mut [0])));
    assert!(synced.0.is_ok() && synced.1.is_ok());
    assert!(leaver.all_reduce(&mut [0], Op::Sum).now_or_never().is_none());
    let error = block_on(leaver.sync(&mut [0])).unwrap_err();
    // Which of the two depends on whether the hub has answered yet.
    assert!(matches!(error, Error::RankFailed { .. } | Error::Dropped(_)), "{error:?}");
    assert!(error.to_string().contains("before the call had ended"), "{error}");

    let error = block_on(stayer.all_reduce(&mut values, Op::Sum)).unwrap_err();
    assert_eq!((error, values), (Error::TooFew { size: 1, min_size: 2 }, [4]));
    let newcomer = async {
        let (mut group, mut state) = (Elastic::join(&hub.url(), 1).await.unwrap(), [0]);
        group.sync(&mut state).await.unwrap();
        (state, group)
    };
    let (synced, (state, _group)) = block_on(join(stayer.sync(&mut state), newcomer));
    assert_eq!((synced.unwrap().newcomers[0].id, state), (2, [9]));
}
