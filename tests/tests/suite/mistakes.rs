//! Users' mistakes, over real links.

use futures::FutureExt;
use webccl::{Error, Fused, Group, Op, Result, Stats, testing};

/// Runs ranks that then close, and checks that each gets an error with all the phrases.
#[track_caller]
fn all_fail_with(size: usize, phrases: &[&str], rank: impl AsyncFn(&Group) -> Result<Stats> + Sync) {
    let errors = testing::run(size, async |group| rank(&group).await.err().or(group.close().await.err()));
    for error in errors {
        let text = error.expect("every rank fails").to_string();
        phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in {text:?}"));
    }
}

#[test]
fn counts_that_differ_are_named() {
    for (usual, odd) in [(1000, 998), (1, 1 << 20), (0, 8)] {
        let phrases = [
            format!("rank 0, rank 2 called all-reduce of {usual} f32"),
            format!("rank 1 called all-reduce of {odd} f32"),
        ];
        all_fail_with(3, &["call 2", &phrases[0], &phrases[1]], async |group| {
            group.barrier().await?;
            let result =
                group.all_reduce(vec![0_f32; if group.rank() == 1 { odd } else { usual }], Op::Sum).await;
            assert!(result.is_err());
            result
        });
    }
}

#[test]
fn types_operations_and_lists_that_differ_are_named() {
    all_fail_with(
        2,
        &["rank 0 called all-reduce of 1 f32", "rank 1 called all-reduce of 1 i32"],
        async |group| match group.rank() {
            0 => group.all_reduce(&mut [0_f32], Op::Sum).await,
            _ => group.all_reduce(&mut [0_i32], Op::Sum).await,
        },
    );
    all_fail_with(2, &["i32, sum", "i32, max"], async |group| {
        group.all_reduce(&mut [0], [Op::Sum, Op::Max][group.rank()]).await
    });
    all_fail_with(2, &["scaled by 0", "scaled by 1"], async |group| {
        group.all_reduce(&mut [0.0], Op::ScaledSum(group.rank() as f64)).await
    });
    all_fail_with(2, &["fingerprint"], async |group| {
        group.all_reduce(Fused::new([vec![0; 1 + group.rank()], vec![0; 2 - group.rank()]]), Op::Sum).await
    });
}

#[test]
fn roots_that_differ_are_named() {
    all_fail_with(2, &["root 0", "root 1"], async |group| group.broadcast(&mut [0], group.rank()).await);
    all_fail_with(3, &["root 0", "root 1", "root 2"], async |group| {
        group.broadcast(&mut [0], (group.rank() + 1) % 3).await
    });
}

#[test]
fn collectives_that_differ_are_named() {
    all_fail_with(
        3,
        &["call 1", "rank 0 called broadcast", "rank 1, rank 2 called all-reduce"],
        async |group| match group.rank() {
            0 => group.broadcast(&mut [0], 0).await,
            _ => group.all_reduce(&mut [0], Op::Sum).await,
        },
    );
}

#[test]
fn shares_that_differ_are_named() {
    all_fail_with(2, &["rank 1 sent 3 i32 but rank 0 expected 2 i32 in call 1, gather"], async |group| {
        group.gather((&vec![0; 2 + group.rank()], &mut [0; 4]), 0).await
    });
    all_fail_with(2, &["rank 0 sent 2 i32 with tag 7 but rank 1 expected 3 i32 with tag 7"], async |group| {
        match group.rank() {
            0 => group.send(&[0; 2], 1, 7).await,
            _ => group.receive(&mut [0; 3], 0, 7).await,
        }
    });
}

#[test]
fn a_call_that_one_rank_refuses_does_not_shift_its_later_calls() {
    all_fail_with(2, &["rank 1 failed: its call 1 was refused", "read-only"], async |group| {
        if group.rank() == 1 {
            group.all_reduce(&[0], Op::Sum).await.unwrap_err();
        }
        group.all_reduce(&mut [0], Op::Sum).await
    });
}

#[test]
fn a_rank_that_closes_early_is_named() {
    let errors = testing::run(3, async |group| {
        group.barrier().await?;
        if group.rank() == 2 { group.close().await } else { group.barrier().await.map(drop) }
    });
    for error in &errors[..2] {
        let text = error.as_ref().unwrap_err().to_string();
        assert!(
            text.starts_with("rank 2 closed the group before call 2, in which rank")
                && text.contains("called barrier\n"),
            "{text}"
        );
    }
}

#[test]
fn a_message_with_nobody_at_its_other_end_is_an_error() {
    let error = |rank: usize| {
        let errors = testing::run(2, async |group| match (group.rank(), rank) {
            (0, 0) => group.send(&[0], 1, 0).await.err().or(group.close().await.err()),
            (1, 1) => group.receive(&mut [0], None, 3).await.err(),
            _ => None,
        });
        errors[rank].as_ref().unwrap().to_string()
    };
    assert_eq!(error(0), "rank 1 closed the group without receiving a message from rank 0");
    assert_eq!(error(1), "rank 0 closed the group while rank 1 waited to receive 1 i32 with tag 3");
}

#[test]
fn a_dropped_or_forgotten_call_fails_the_group() {
    for (how, cause) in [
        ("drop", "it dropped a call"),
        ("drop started", "it dropped a call"),
        ("forget", "it closed the group during a call"),
    ] {
        let has_begun = std::sync::Barrier::new(2);
        let errors = testing::run(2, async |group| {
            let mut values = vec![0; 1 << 22];
            if group.rank() == 0 {
                has_begun.wait();
                return group.all_reduce(&mut values, Op::Sum).await.err();
            }
            if how == "drop started" {
                drop(group.all_reduce(values, Op::Sum).start());
            } else {
                let mut call = group.all_reduce(&mut values, Op::Sum);
                assert!((&mut call).now_or_never().is_none());
                if how == "forget" {
                    std::mem::forget(call)
                } else {
                    drop(call)
                }
                drop(values);
            }
            has_begun.wait();
            group.close().await.err()
        });
        assert!(errors.iter().all(|error| matches!(error, Some(Error::RankFailed { rank: 1, cause: text }) if text.contains(cause))), "{errors:?}");
    }
}

#[test]
fn a_ranks_own_failure_reaches_the_others() {
    all_fail_with(3, &["rank 1 failed: the disk is full"], async |group| match group.rank() {
        1 => Err(group.abort("the disk is full")),
        _ => group.barrier().await,
    });
    let panics = webccl::CustomOp::host("panics", |_: i32, _| panic!("on purpose"));
    all_fail_with(2, &["rank 0 failed: the custom operation panicked"], async |group| {
        group.reduce(&mut [0], &panics, 0).await
    });
}

#[test]
fn a_handle_from_before_a_recovery_refuses_everything() {
    testing::run(2, async |group| {
        let new = group.recover().await.unwrap().group;
        assert!(matches!(group.recover().await, Err(Error::Refused(_))));
        assert!(matches!(group.barrier().await, Err(Error::Refused(_))));
        new.barrier().await.unwrap();
    });
}

#[test]
#[should_panic(expected = "no rank noticed that the group failed: rank 1 closed the group without")]
fn the_test_helper_does_not_let_a_failure_pass_unseen() {
    let has_sent = std::sync::Barrier::new(2);
    testing::run(2, async |group| {
        if group.rank() == 0 {
            group.send(&[0], 1, 0).await.unwrap();
        }
        has_sent.wait();
    });
}
