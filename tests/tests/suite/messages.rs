use webccl::{DType, Op, testing};
use webccl_tests::case::{Placed, assert_same};

#[test]
fn messages_match_by_tag_and_then_in_order() {
    testing::run(2, async |group| {
        if group.rank() == 0 {
            let sends = [(1, 1 << 20), (2, 5), (1, 3), (2, 1 << 20)]
                .map(|(tag, len)| group.send(vec![len; len as usize], 1, tag).start());
            futures::future::try_join_all(sends).await.unwrap();
            return;
        }
        for (tag, len) in [(2, 5), (2, 1 << 20), (1, 1 << 20), (1, 3)] {
            let mut values = vec![0; len as usize];
            group.receive(&mut values, 0, tag).await.unwrap();
            assert!(values.iter().all(|&value| value == len));
        }
    });
}

#[test]
fn a_receive_from_any_rank_says_which() {
    testing::run(5, async |group| {
        let odd = group.split(group.rank() as i64 % 2, 0).await.unwrap();
        for group in [&group, &odd] {
            if group.rank() > 0 {
                group.send(&[group.rank() as u64], 0, 9).await.unwrap();
            }
        }
        for group in [&odd, &group].into_iter().filter(|group| group.rank() == 0) {
            let mut sources = Vec::new();
            for _ in 1..group.size() {
                let mut value = [0_u64];
                sources.push(group.receive(&mut value, None, 9).await.unwrap().source.unwrap());
                assert_eq!(sources.last(), Some(&(value[0] as usize)));
            }
            sources.sort_unstable();
            assert!(sources.into_iter().eq(1..group.size()));
        }
        group.close().await.unwrap();
    });
}

#[test]
fn unmatched_messages_never_block_a_matched_one_or_a_collective() {
    testing::run(2, async |group| {
        // Together they are far beyond the credit, and beyond the calls that run at once.
        let len = |tag: u32| if tag < 8 { 4 << 20 } else { 30_000 };
        if group.rank() == 0 {
            let sends: Vec<_> =
                (0..400).map(|tag| group.send(vec![tag as u8; len(tag)], 1, tag).start()).collect();
            group.all_reduce(vec![0_u8; 1 << 20], Op::Sum).await.unwrap();
            futures::future::try_join_all(sends).await.unwrap();
            return;
        }
        group.all_reduce(vec![0_u8; 1 << 20], Op::Sum).await.unwrap();
        for tag in (0..400).rev() {
            assert!(
                group.receive(vec![0_u8; len(tag)], 0, tag).start().await.unwrap().0
                    == vec![tag as u8; len(tag)]
            );
        }
    });
}

#[test]
fn gpu_buffers_can_be_sent_and_received() {
    let Some(gpu) = testing::gpu() else { return };
    let bytes = |rank: usize| (0..3_000_001).map(|index| (index % 251 + rank) as u8).collect::<Vec<_>>();
    testing::run(2, async |group| {
        let (rank, other) = (group.rank(), 1 - group.rank());
        let [mut sent, mut received] =
            [1, 2].map(|offset| Placed::new(&bytes(rank), DType::U8, Some(&gpu), offset));
        futures::try_join!(group.send(sent.buffer(), other, 0), group.receive(received.buffer(), other, 0))
            .unwrap();
        assert_same(&received.into_bytes(&group).await, &bytes(other), rank);
    });
}

#[test]
fn collectives_in_flight_do_not_count_against_the_limit_on_sends() {
    testing::run(2, async |group| {
        if group.rank() == 1 {
            group.receive(&mut [0], 0, 0).await.unwrap();
        }
        let sums: Vec<_> = (0..5000).map(|_| group.all_reduce(vec![1], Op::Sum).start()).collect();
        if group.rank() == 0 {
            group.send(&[0], 1, 0).await.unwrap();
        }
        assert!(futures::future::try_join_all(sums).await.unwrap().iter().all(|(sum, _)| *sum == [2]));
    });
}
