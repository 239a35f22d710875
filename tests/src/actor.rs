//! A rank that does what its arguments say, so that tests can have real processes make mistakes.

use std::time::Duration;

use webccl::{DType, Elastic, Gpu, Group, Op, Result, Settings, Untyped};

/// What `loop` sends, for finding it in a packet capture.
pub const PAYLOAD: &[u8; 16] = b"private gradient";

/// Each word is a verb, with its arguments after colons.
pub async fn act(words: &[String]) -> Result<()> {
    if words.first().is_some_and(|word| word == "train") {
        return train().await;
    }
    if let Some(kinds) = words.first().and_then(|word| word.strip_prefix("groups:")) {
        return open_in_turn(kinds).await;
    }
    let mut group = Group::from_env().await?;
    println!("joined");
    for word in words {
        match (perform(&group, word).await, word.ends_with('?')) {
            (Err(error), true) => {
                let recovered = group.recover().await?;
                println!("recovered from {:?} with {:?}", error.to_string(), recovered.ranks);
                group = recovered.group;
            }
            (result, _) => result?,
        }
    }
    println!("links {:?}", group.links());
    group.close().await
}

async fn perform(group: &Group, word: &str) -> Result<()> {
    match word.trim_end_matches('?').split(':').collect::<Vec<_>>()[..] {
        ["all-reduce", count, dtype, op] => {
            let dtype: DType = dtype.parse().unwrap();
            let bytes = vec![0_u8; count.parse::<usize>().unwrap() * dtype.size()];
            group.all_reduce(Untyped(dtype, bytes), op.parse::<Op>().unwrap()).await.map(drop)
        }
        ["broadcast", root] => group.broadcast(&mut [0], root.parse().unwrap()).await.map(drop),
        ["barrier"] => group.barrier().await.map(drop),
        ["barrier", seconds] => group.barrier().deadline(duration(seconds)).await.map(drop),
        ["loop", times] => {
            for round in 0..times.parse().unwrap_or(u64::MAX) {
                let (mut texts, mut sums) = (PAYLOAD.repeat(group.size() << 12), vec![round; 1 << 15]);
                group.all_to_all(&mut texts).await?;
                group.all_reduce(&mut sums, Op::Sum).await?;
                assert!(texts.chunks(16).all(|text| text == PAYLOAD));
                assert!(sums.iter().all(|&sum| sum == round * group.size() as u64));
                if round == 0 {
                    println!("working");
                }
            }
            Ok(())
        }
        ["sleep", seconds] => {
            std::thread::sleep(duration(seconds));
            Ok(())
        }
        ["abort"] => Err(group.abort("there is no memory for the next batch")),
        ["lose-device"] => {
            let gpu = Gpu::open().await?;
            let buffer = gpu.upload(&[0_f32; 8]);
            gpu.device().destroy();
            group.all_reduce(gpu.slice::<f32>(&buffer, ..), Op::Sum).await.map(drop)
        }
        ["exit"] => std::process::exit(0),
        _ => panic!("{word} is not a verb"),
    }
}

fn duration(seconds: &str) -> Duration {
    Duration::from_secs_f64(seconds.parse().unwrap())
}

/// Opens a group for each letter, `e` for an elastic one, with random delays. Closed handles stay alive.
async fn open_in_turn(kinds: &str) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(Settings::from_env()?.rank.unwrap() as u64);
    let mut dawdle = || std::thread::sleep(Duration::from_millis(random.u64(..40).saturating_sub(20)));
    let mut closed = Vec::new();
    for (round, kind) in kinds.chars().enumerate() {
        dawdle();
        let mut sums = vec![round as u64; 1000];
        if kind == 'e' {
            let mut elastic = Elastic::from_env(1).await?;
            elastic.sync(&mut [0_u8]).await?;
            elastic.all_reduce(&mut sums, Op::Sum).await?;
            closed.push(elastic.group().clone());
            dawdle();
            elastic.close().await?;
        } else {
            let group = Group::from_env().await?;
            group.all_reduce(&mut sums, Op::Sum).await?;
            closed.push(group.clone());
            dawdle();
            group.close().await?;
        }
        let size = closed[round].size();
        assert!(sums.iter().all(|&sum| sum == (round * size) as u64));
        println!("closed group {round} of {size}");
    }
    Ok(())
}

/// An endless elastic loop that checks every result, and prints a line when its contributors change.
async fn train() -> Result<()> {
    let mut group = Elastic::from_env(1).await?;
    let (mut state, mut last) = (vec![0_u64; 1 << 12], Vec::new());
    loop {
        group.sync(&mut state).await?;
        let (step, id) = (group.steps(), group.group().roster()[group.group().rank()].id);
        assert!(state.iter().all(|&count| count == step), "the state is not that of step {step}");
        let input = |id: usize, index: usize| step + ((id + 1) * (id + index + 1)) as u64;
        let mut values: Vec<_> = (0..state.len()).map(|index| input(id, index)).collect();
        let reduced = group.all_reduce(&mut values, Op::Avg).await?;

        let ids: Vec<_> = reduced.contributors.iter().map(|member| member.id).collect();
        let mean = |index| ids.iter().map(|&id| input(id, index)).sum::<u64>() / ids.len() as u64;
        assert!(values.iter().copied().eq((0..state.len()).map(mean)), "step {step} is wrong");
        state.iter_mut().for_each(|count| *count += 1);
        if ids != last {
            println!("{} contributors from step {step}: {ids:?}", ids.len());
            last = ids;
        }
        // Its work, which leaves other processes some of the machine.
        std::thread::sleep(Duration::from_millis(10));
    }
}
