//! `webccl bench`: times and checks one collective.

mod case;
mod pages;
mod pattern;

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use webccl::{Algorithm, Collective, DType, Group, Op, ReducedOn, Wire};

use self::case::Case;
use self::pages::Pages;
use crate::cards::Card;
use crate::device::{Device, Memory};
use crate::words;

const BATCHES: usize = 9;
const BATCH_SECONDS: f64 = 0.03;

/// As one rank, time and check a collective
#[derive(clap::Args)]
pub struct Bench {
    /// all-reduce, reduce, reduce-scatter, broadcast, all-gather, gather, scatter, all-to-all, barrier, or
    /// send, in which each rank sends to the next and receives from the one before
    #[arg(value_parser = words::collective)]
    collective: Collective,
    /// Sizes of the largest buffer that a rank holds; K, M and G are powers of 1024
    #[arg(long, value_delimiter = ',', default_value = "32,1K,64K,1M,16M", value_parser = words::size)]
    bytes: Vec<usize>,
    /// f16, bf16, f32, f64, i8 to i64, u8 to u64, bool
    #[arg(long, default_value = "f32", value_parser = words::dtype)]
    dtype: DType,
    /// sum, prod, min, max, avg, and, or, xor
    #[arg(long, default_value = "sum", value_parser = words::op)]
    op: Op,
    /// Where the buffers are
    #[arg(long, value_enum, default_value = "host")]
    memory: Memory,
    /// How the elements travel: exact, or compressed to bf16 or int8
    #[arg(long, default_value = "exact", value_parser = words::wire)]
    wire: Wire,
    /// Print a line of JSON for each size
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    collective: String,
    ranks: usize,
    bytes: usize,
    dtype: DType,
    wire: Wire,
    time_us: f64,
    algorithm: Algorithm,
    reduced_on: Option<ReducedOn>,
    wrong: u64,
}

impl Bench {
    pub async fn execute(self) -> Result<()> {
        let group = Group::from_env().await?;
        let wrong = self.run(&group).await.map_err(|error| {
            let failure = group.abort(format!("{error:#}"));
            if crate::streams::is_unread(&error) { error } else { failure.into() }
        })?;
        group.close().await?;
        anyhow::ensure!(wrong == 0, "{wrong} elements were wrong");
        Ok(())
    }

    async fn run(&self, group: &Group) -> Result<u64> {
        let Self { collective, dtype, op, .. } = *self;
        let gpu = self.memory.open().await?;
        let place = gpu.as_ref().map_or("host memory".into(), Device::to_string);
        let card = Card { program: "bench", adapter: &place, invitation: "" };
        let pages = Pages::new(group, card.exchange(group).await?);
        let print = |line: String| if pages.leads { writeln!(std::io::stdout(), "{line}") } else { Ok(()) };
        if !self.json {
            let columns = |[a, b, c, d]: [&str; 4]| format!("{a:>11}{b:>8}{c:>8}{d:>7}");
            print(format!(
                "# {collective} on {} ranks; rank {} uses {place}\n#{:44}{:^34}{:^34}",
                group.size(),
                group.rank(),
                "",
                "out-of-place",
                "in-place"
            ))?;
            let (names, units) =
                (columns(["time", "algbw", "busbw", "#wrong"]), columns(["(us)", "(GB/s)", "(GB/s)", ""]));
            print(format!(
                "#{:>11}{:>12}{:>7}{:>7}{:>7}{names}{names}  algorithm",
                "size", "count", "type", "redop", "root"
            ))?;
            print(format!("#{:>11}{:>12}{:21}{units}{units}", "(B)", "(elements)", ""))?;
        }

        let mut wrong = 0;
        for &bytes in if collective == Collective::Barrier { &[0] } else { &self.bytes[..] } {
            if self.json {
                // The form in which other libraries are timed.
                let in_place = matches!(collective, Collective::AllReduce | Collective::Broadcast);
                let row = self.measure(group, &pages, gpu.as_ref(), bytes, in_place).await?;
                wrong += row.wrong;
                print(serde_json::to_string(&row)?)?;
                continue;
            }
            let rows = [
                self.measure(group, &pages, gpu.as_ref(), bytes, false).await?,
                self.measure(group, &pages, gpu.as_ref(), bytes, true).await?,
            ];
            let [out_of_place, in_place] = rows.each_ref().map(|row| {
                let speed = row.bytes as f64 / row.time_us / 1e3;
                format!(
                    "{:11.2}{speed:8.2}{:8.2}{:7}",
                    row.time_us,
                    speed * bus_factor(collective, row.ranks),
                    row.wrong
                )
            });
            let (Row { bytes, algorithm, .. }, count) = (&rows[1], rows[1].bytes / dtype.size());
            let (op, root) = (
                if collective.reduces() { op.to_string() } else { "none".into() },
                if collective.has_root() { 0 } else { -1 },
            );
            print(format!(
                "{bytes:12}{count:12}{dtype:>7}{op:>7}{root:7}{out_of_place}{in_place}  {algorithm}"
            ))?;
            wrong += rows[0].wrong + rows[1].wrong;
        }
        pages.order_all(json!({ "end": true })).await?;
        Ok(wrong)
    }

    async fn measure(
        &self,
        group: &Group,
        pages: &Pages<'_>,
        gpu: Option<&Device>,
        bytes: usize,
        in_place: bool,
    ) -> Result<Row> {
        let count = bytes / self.dtype.size();
        let mut case = Case::new(group, group.rank(), gpu, self, count, in_place)?;
        case.fill().await?;
        let copies = pages.start(self, count, in_place).await?;
        let stats = case.call().await?;
        let mut wrong = vec![0; group.size()];
        wrong[group.rank()] = case.count_wrong().await?;
        pages.check(copies, &mut wrong).await?;
        group.all_reduce(&mut wrong, Op::Sum).await?;

        let calls = 1
            + (BATCH_SECONDS / batch(group, pages, &mut case, if bytes > 1 << 20 { 1 } else { 10 }).await?)
                as u32;
        let mut seconds = [0.0; BATCHES];
        for batch_seconds in &mut seconds {
            *batch_seconds = batch(group, pages, &mut case, calls).await?;
        }
        seconds.sort_by(f64::total_cmp);
        pages.order_all(json!({ "seconds": seconds[BATCHES / 2] })).await?;
        Ok(Row {
            collective: self.collective.to_string(),
            ranks: group.size(),
            bytes: case.count * self.dtype.size(),
            dtype: self.dtype,
            wire: self.wire,
            time_us: (seconds[BATCHES / 2] * 1e8).round() / 100.0,
            algorithm: stats.algorithm,
            reduced_on: stats.reduced_on,
            wrong: wrong.iter().sum(),
        })
    }
}

/// The slowest rank's mean time for one of `calls` calls in a row.
async fn batch(group: &Group, pages: &Pages<'_>, case: &mut Case<'_>, calls: u32) -> Result<f64> {
    pages.order_all(json!({ "time": calls })).await?;
    case.fill().await?;
    group.barrier().await?;
    let start = Instant::now();
    for _ in 0..calls {
        case.call().await?;
    }
    let mut seconds = [start.elapsed().as_secs_f64() / f64::from(calls)];
    group.all_reduce(&mut seconds, Op::Max).await?;
    Ok(seconds[0])
}

/// The bytes that the busiest link must carry for each byte of the buffer, as nccl-tests counts them.
fn bus_factor(collective: Collective, ranks: usize) -> f64 {
    let others = (ranks - 1) as f64 / ranks as f64;
    match collective {
        Collective::AllReduce => 2.0 * others,
        _ if collective.has_shares() => others,
        _ => 1.0,
    }
}
