//! The forms that a call can take.

use futures::future::try_join_all;
use webccl::{Algorithm, Error, Fused, Group, Hub, HubSettings, Op, ReducedOn, Settings, testing};

#[test]
fn a_started_call_proceeds_while_its_caller_is_blocked() {
    let finished = std::sync::Barrier::new(2);
    testing::run(2, async |group| {
        let pending = group.all_reduce(vec![1.5_f32; 3 << 20], Op::Sum).start();
        // Rank 1 polls nothing until rank 0 has the result.
        let wait_as = |rank| (group.rank() == rank).then(|| finished.wait());
        wait_as(1);
        let (values, _) = pending.await.unwrap();
        wait_as(0);
        assert!(values.iter().all(|&sum| sum == 3.0));
    });
}

#[test]
fn uneven_shares_go_by_their_counts() {
    let results = testing::run(2, async |group| {
        let (rank, counts) = (group.rank(), [1, 2]);
        let (mut share, mut parcels) = (vec![0; counts[rank]], vec![0; 2 * counts[rank]]);
        let input = [1, 2, 3].map(|value| value + 10 * rank as i32);
        group.reduce_scatter_v((&input, &mut share), &counts, Op::Sum).await.unwrap();
        group.all_to_all_v((&input, &mut parcels), &counts, &[counts[rank]; 2]).await.unwrap();
        (share, parcels)
    });
    assert_eq!(results, [(vec![12], vec![1, 11]), (vec![14, 16], vec![2, 3, 12, 13])]);
}

#[test]
fn many_calls_can_be_in_flight_and_awaited_in_any_order() {
    testing::run(3, async |group| {
        let len = |call: i32| [1, 1000, 400_000][call as usize % 3];
        let pending: Vec<_> =
            (0..150).map(|call| group.all_reduce(vec![call; len(call)], Op::Sum).start()).collect();
        let mut borrowed = vec![vec![1_u8; 300_000]; 8];
        try_join_all(borrowed.iter_mut().map(|values| group.all_reduce(values, Op::Sum))).await.unwrap();
        assert_eq!(borrowed, vec![vec![3; 300_000]; 8]);
        for (pending, call) in pending.into_iter().zip(0..150).rev() {
            assert!(pending.await.unwrap().0 == vec![3 * call; len(call)]);
        }
    });
}

#[test]
fn ranks_can_be_tasks_of_one_tokio_thread() {
    let hub = Hub::start(HubSettings::new(3)).unwrap();
    let rank = |url: String| async move {
        let group = Group::join(&url).await?;
        let mut values = vec![group.rank() as i64; 500_000];
        group.all_reduce(&mut values[..], Op::Max).await?;
        group.close().await.map(|()| values[499_999])
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let results = runtime.block_on(try_join_all((0..3).map(|_| runtime.spawn(rank(hub.url())))));
    assert_eq!(results.unwrap(), [Ok(2), Ok(2), Ok(2)]);
    assert_eq!(runtime.block_on(hub.ended()), Ok(()));
}

#[test]
fn a_group_of_one_needs_no_hub() {
    pollster::block_on(async {
        let group = Group::with_settings(Settings::default()).await.unwrap();
        assert_eq!((group.rank(), group.size()), (0, 1));
        assert_eq!(group.all_reduce(vec![3.0], Op::ScaledSum(0.5)).start().await.unwrap().0, [1.5]);
        group.close().await.unwrap();
    });
}

#[test]
fn sub_groups_work_side_by_side_and_can_be_split_again() {
    testing::run(6, async |group| {
        let rank = group.rank() as i64;
        let (parity, thirds) =
            (group.split(rank % 2, -rank).await.unwrap(), group.split(rank / 2, 0).await.unwrap());
        assert_eq!(parity.members(), [[4, 2, 0], [5, 3, 1]][group.rank() % 2]);
        assert_eq!((parity.rank(), thirds.size()), (2 - group.rank() / 2, 2));

        // Ranks need not begin different groups' calls in one order.
        let mut order = [&parity, &thirds];
        order.rotate_left(group.rank() % 2);
        let calls = order.map(|group| group.all_reduce(vec![rank; 600_000], Op::Sum).start());
        for (call, group) in calls.into_iter().zip(order) {
            assert_eq!(call.await.unwrap().0[599_999], group.members().iter().sum::<usize>() as i64);
        }

        let inner = parity.split(i64::from(parity.rank() > 0), 0).await.unwrap();
        let mut value = [rank];
        inner.broadcast(&mut value, inner.size() - 1).await.unwrap();
        assert_eq!(value[0], if rank >= 4 { rank } else { rank % 2 });
        inner.close().await.unwrap();
        group.close().await.unwrap();
        assert_eq!(parity.barrier().await, Err(Error::Closed));
    });
}

#[test]
fn a_thousand_fused_tensors_are_one_call() {
    testing::run(3, async |group| {
        let tensors = |factor: usize| {
            (0..1000).map(|index| vec![(index * factor) as f32; index % 700]).collect::<Vec<_>>()
        };
        let mut values = tensors(1);
        let stats = group.all_reduce(Fused::new(&mut values), Op::Sum).await.unwrap();
        assert!(values == tensors(3) && stats.kernel_launches < 20, "{stats:?}");
        let (list, _) = group.broadcast(Fused::new(tensors(group.rank())), 2).start().await.unwrap();
        assert!(list.into_parts() == tensors(2));

        // Only the root uses the list here, so the others must not be held to its lengths.
        let (mut list, mut flat) = ([vec![0], vec![0; 2]], [0; 3]);
        group.reduce((&[1, 2, 3], Fused::new(&mut list)), Op::Sum, 1).await.unwrap();
        group.broadcast((Fused::new(&mut list), &mut flat), 1).await.unwrap();
        assert_eq!(flat, [3, 6, 9]);
    });
}

#[test]
fn statistics_say_what_a_call_did() {
    testing::run(4, async |group| {
        group.barrier().await.unwrap();
        let stats = group
            .all_reduce(vec![0_f32; 1024], Op::Sum)
            .algorithm(Algorithm::Ring)
            .channels(2)
            .await
            .unwrap();
        assert_eq!((stats.call, stats.algorithm, stats.steps, stats.segments), (2, Algorithm::Ring, 6, 1));
        assert_eq!(
            (stats.bytes_sent, stats.bytes_received, stats.kernel_launches, stats.reduced_on),
            (6144, 6144, 6, Some(ReducedOn::Host))
        );

        // Halves travel as f32 once they are partial sums, which in `direct` they never are.
        let sent = async |algorithm| {
            group
                .all_reduce(vec![webccl::f16::ONE; 1024], Op::Sum)
                .algorithm(algorithm)
                .await
                .unwrap()
                .bytes_sent
        };
        assert_eq!((sent(Algorithm::Direct).await, sent(Algorithm::Ring).await), (3072, 4096));
    });
}

#[test]
fn one_ranks_preference_holds_for_the_group() {
    let adjust = |settings: &mut Settings| {
        settings.preferences.algorithm = (settings.rank == Some(1)).then_some(Algorithm::DoubleTree)
    };
    testing::run_with(HubSettings::new(2), adjust, async |group| {
        assert_eq!(group.all_reduce(&mut [0], Op::Sum).await.unwrap().algorithm, Algorithm::DoubleTree);
        assert_eq!(group.barrier().await.unwrap().algorithm, Algorithm::Dissemination);
    });
}

#[test]
fn only_the_root_needs_uneven_counts() {
    testing::run(3, async |group| {
        let mut share = vec![0; 2 * group.rank()];
        if group.rank() == 1 {
            let mut whole = [0; 6];
            group.scatter_v((&[1, 2, 3, 4, 5, 6], &mut share), &[0, 2, 4], 1).await.unwrap();
            group.gather_v((&share, &mut whole), &[0, 2, 4], 1).await.unwrap();
            assert_eq!(whole, [1, 2, 3, 4, 5, 6]);
        } else {
            group.scatter((&[0; 0], &mut share), 1).await.unwrap();
            group.gather((&share, &mut [0; 0]), 1).await.unwrap();
        }
    });
}

#[test]
fn arguments_that_make_no_sense_are_refused_and_nothing_is_lost() {
    testing::run(2, async |group| {
        let refuses = |result, cause: &str| {
            assert!(matches!(&result, Err(Error::Refused(text)) if text.contains(cause)), "{result:?}")
        };
        refuses(group.broadcast(&mut [0], 2).await, "names rank 2, but the group has 2 ranks");
        refuses(group.all_reduce(&[0], Op::Sum).await, "read-only");
        refuses(group.all_reduce((&[0], &mut [0.0]), Op::Sum).await, "one buffer holds i32 and another f64");
        refuses(
            group.all_gather((&[0], &mut [0; 4])).await,
            "the input of all-gather holds 1 elements, but must hold 2",
        );
        refuses(group.all_gather_v(&mut [0; 4], &[4]).await, "1 counts for 2 ranks");
        refuses(group.all_to_all(&mut [0; 3]).await, "cannot divide 3 elements among 2 ranks");
        refuses(
            group.all_reduce(&mut [0], Op::Sum).algorithm(Algorithm::Chain).await,
            "all-reduce has no algorithm chain",
        );
        refuses(group.all_reduce(&mut [0], Op::Sum).channels(0).await, "from 1 to 16");
        refuses(group.send(&[0], group.rank(), 0).await, "its own rank");
        assert_eq!(group.all_reduce(vec![7.0], Op::Xor).start().await.unwrap_err().buffers, [7.0]);
        group.barrier().await.unwrap();
        group.close().await.unwrap();
    });
}
