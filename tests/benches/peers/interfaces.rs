//! Each collective on 2 ranks through each interface, with sizes and types that nothing was tuned for.

use std::process::Command;
use std::time::{Duration, Instant};

use strum::VariantArray;
use webccl::{Collective, Element, Group, Op, Request, f16, testing};
use webccl_tests::browser::Chromium;
use webccl_tests::process::{Running, binary, ranks, repository, webccl};
use webccl_tests::targets::{Targets, median};

use crate::contestants::{python, race};
use crate::report::{table, time};

pub fn wide(_: &mut Targets) -> String {
    [
        case(1_i8, "int8", Op::Min, 12_346),
        case(1_i64, "int64", Op::Sum, 3_000_016),
        case(f16::ONE, "float16", Op::Avg, 167_772_172),
    ]
    .join("\n")
}

fn case<T: Element + Sync>(one: T, numpy_type: &str, op: Op, bytes: usize) -> String {
    let chromium = Chromium::find().expect("this needs Chromium");
    let is_timed = |collective: &&Collective| match collective {
        Collective::Barrier => bytes < 1 << 20,
        other => **other != Collective::Receive,
    };
    let row = |&collective: &Collective| {
        let arguments = |memory| {
            format!(
                "bench {collective} --dtype {} --op {op} --bytes {bytes} --memory {memory} --json",
                T::DTYPE
            )
        };
        let mut numpy = webccl("run -n 2 --");
        numpy.arg(python()).arg(repository().join("native/python/benches/arrays.py"));
        numpy.args([&collective.to_string(), numpy_type, &op.to_string(), &bytes.to_string()]);
        let [command, numpy, gpu] =
            race(1, [ranks(2, &arguments("host")), numpy, ranks(2, &arguments("gpu"))]);
        let [tab, tab_gpu] = ["host", "gpu"].map(|memory| {
            with_tab(
                &chromium,
                webccl("run -n 1 --tabs 1 --").arg(binary()).args(arguments(memory).split(' ')),
            )
        });
        let rust = testing::run(2, async |group| {
            in_rust(&group, collective, op, vec![one; bytes / size_of::<T>()]).await
        });
        let times = [rust[0], command[0], numpy[0], tab, gpu[0], tab_gpu];
        [collective.to_string()].into_iter().chain(times.map(time)).collect()
    };
    let title = format!("{bytes} B of {}, {op}", T::DTYPE);
    let head = [&title, "Rust", "Command", "Python", "JavaScript", "Command, GPU", "JavaScript, GPU"];
    table(1, &head, Collective::VARIANTS.iter().filter(is_timed).map(row))
}

fn with_tab(chromium: &Chromium, launcher: &mut Command) -> f64 {
    let mut launcher = Running::start(launcher);
    let _tab = chromium.open(&launcher.line_with("http://"));
    launcher.wait_for(Duration::from_secs(900)).succeeded().column("time_us")[0].as_f64().unwrap()
}

async fn in_rust<T: Element>(group: &Group, collective: Collective, op: Op, mut whole: Vec<T>) -> f64 {
    use Collective::*;
    let (mut other, half, peer) = (whole.clone(), whole.len() / 2, 1 - group.rank());
    let request = Request { operator: Some(op.into()), root: Some(0), ..Request::new(collective) };
    let mut batch = async |calls: u32| {
        group.barrier().await.unwrap();
        let start = Instant::now();
        for _ in 0..calls {
            let request = request.clone();
            match collective {
                AllReduce | Broadcast => group.call(request, &mut whole).await,
                AllGather | Gather => group.call(request, (&whole[..half], &mut other)).await,
                ReduceScatter | Scatter => group.call(request, (&whole, &mut other[..half])).await,
                Reduce | AllToAll => group.call(request, (&whole, &mut other)).await,
                Barrier => group.barrier().await,
                Send | Receive => {
                    futures::try_join!(group.send(&whole, peer, 0), group.receive(&mut other, peer, 0))
                        .map(|(stats, _)| stats)
                }
                other => unreachable!("{other} has no benchmark"),
            }
            .unwrap();
        }
        let mut microseconds = [start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)];
        group.all_reduce(&mut microseconds, Op::Max).await.unwrap();
        microseconds[0]
    };
    batch(1).await;
    let (calls, mut times) = (1 + (30e3 / batch(2).await) as u32, Vec::new());
    for _ in 0..9 {
        times.push(batch(calls).await);
    }
    median(times)
}
