//! `webccl plan`: what the planner would choose.

mod drawing;

use std::io::Write;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use serde_json::json;
use webccl::{Collective, DType, MAX_RANKS, Op, Request, Settings, Wire};
use webccl_core::plan::{Choices, DryRun, Forecast, Measurement, Preferences};
use webccl_core::wire::{Contact, Entry};

use crate::{counted, words};

/// What Ethernet, IP and TCP leave of a line, with traffic both ways.
const PAYLOAD: f64 = 0.93;

const MOST_DRAWN: usize = 64;

/// Show the algorithm that a collective would use, its predicted time and the alternatives
///
/// With no link figures, all ranks are on one machine.
#[derive(clap::Args)]
pub struct Plan {
    /// all-reduce, reduce, reduce-scatter, broadcast, all-gather, gather, scatter, all-to-all or barrier
    #[arg(value_parser = words::collective)]
    collective: Collective,
    /// Native ranks
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_RANKS as i64))]
    ranks: u16,
    /// Browser tabs besides
    #[arg(long, default_value_t = 0, value_name = "K")]
    tabs: u16,
    /// The size of the largest buffer that a rank holds; K, M and G are powers of 1024
    #[arg(long, default_value = "1M", value_parser = words::size)]
    bytes: usize,
    /// f16, bf16, f32, f64, i8 to i64, u8 to u64, bool
    #[arg(long, default_value = "f32", value_parser = words::dtype)]
    dtype: DType,
    /// sum, prod, min, max, avg, and, or, xor
    #[arg(long, default_value = "sum", value_parser = words::op)]
    op: Op,
    /// How the elements travel: exact, or compressed to bf16 or int8
    #[arg(long, default_value = "exact", value_parser = words::wire)]
    wire: Wire,
    /// Print a line of JSON for each alternative, the chosen one first
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    links: Links,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Link figures")]
struct Links {
    /// Each machine's line, such as 100mbit,10gbit. The last holds for the rest [default: 1gbit]
    #[arg(long, value_delimiter = ',', value_name = "RATE", value_parser = parse_rate)]
    bandwidth: Vec<u64>,
    /// Between two machines, one way, such as 20ms [default: 50us]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    latency: Option<Duration>,
    /// Native ranks on each machine. A tab has one of its own [default: 1]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(1..))]
    ranks_per_machine: Option<u16>,
}

/// Bytes of payload a second.
fn parse_rate(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_lowercase();
    let read = |(unit, bits): (&str, f64)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * bits);
    let bits = [("kbit", 1e3), ("mbit", 1e6), ("gbit", 1e9)].into_iter().find_map(read);
    let bits =
        bits.filter(|&bits| bits >= 1e3).ok_or("a rate is like 100mbit or 2.5gbit, and 1kbit at least")?;
    Ok((bits * PAYLOAD / 8.0) as u64)
}

impl Plan {
    pub fn execute(self) -> Result<()> {
        let Self { collective, bytes, dtype, op, wire, .. } = self;
        let size = usize::from(self.ranks) + usize::from(self.tabs);
        ensure!(size <= MAX_RANKS, "a group has 1 to {MAX_RANKS} ranks, not {size}");
        ensure!(size > 1, "a group of one sends nothing, and has nothing to plan");
        let request = Request { operator: Some(op.into()), root: Some(0), wire, ..Request::new(collective) };
        let (dtype, bytes) = if collective == Collective::Barrier { (DType::U8, 0) } else { (dtype, bytes) };
        let count = bytes / dtype.size();
        let count = if collective == Collective::AllToAll { count - count % size } else { count };
        let preferences = Settings::from_env()?.preferences;
        let (dry_run, machines) = self.dry_run(size, preferences)?;
        let forecasts = dry_run.forecasts(&request, dtype, count as u64)?;

        let mut out = std::io::stdout().lock();
        if self.json {
            for Forecast { choices, leaves, is_weighted, hops, time, .. } in forecasts {
                let line = json!({
                    "algorithm": choices.algorithm, "channels": choices.channels, "leaves": leaves,
                    "weighted": is_weighted, "hops": hops, "time_us": time.as_nanos() as f64 / 1e3,
                });
                writeln!(out, "{line}")?;
            }
            return Ok(());
        }
        let (ranks, machines) = (counted(size, "rank"), counted(machines, "machine"));
        let elements = if bytes == 0 { String::new() } else { format!(" of {count} {dtype}") };
        writeln!(out, "{collective}{elements} by {ranks} on {machines}\n")?;
        writeln!(out, "  {:40}{:>6}{:>12}", "algorithm", "hops", "predicted")?;
        for (index, forecast) in forecasts.iter().enumerate() {
            let ratio = forecast.time.div_duration_f64(forecasts[0].time);
            let remark = match index {
                0 => "chosen".into(),
                _ if ratio < 0.995 => format!("{ratio:.2}x, too close to call"),
                _ => format!("{ratio:.2}x"),
            };
            writeln!(out, "  {:40}{:6}{:>12.2?}  {remark}", name(forecast), forecast.hops, forecast.time)?;
        }
        if let Some(forced) = preferences.algorithm.filter(|&it| it != forecasts[0].choices.algorithm) {
            writeln!(out, "\nWEBCCL_ALGORITHM is {forced}, which this {collective} does not have.")?;
        }
        match (size <= MOST_DRAWN).then(|| dry_run.traffic(&request, forecasts[0].choices)).flatten() {
            Some(routes) => write!(out, "{}", drawing::draw(collective, &routes))?,
            None => writeln!(out, "\nGroups of more than {MOST_DRAWN} ranks are not drawn.")?,
        }
        Ok(())
    }

    /// The group, and its number of machines.
    fn dry_run(&self, size: usize, mut preferences: Preferences) -> Result<(DryRun, usize)> {
        let (Links { bandwidth, latency, ranks_per_machine }, native) =
            (&self.links, usize::from(self.ranks));
        let is_spread = !bandwidth.is_empty() || latency.is_some() || ranks_per_machine.is_some();
        let crowd = ranks_per_machine.map_or(1, usize::from);
        let machine = |rank: usize| match rank.checked_sub(native) {
            _ if !is_spread => 0,
            Some(tab) => native.div_ceil(crowd) + tab,
            None => rank / crowd,
        };
        let machines = machine(size - 1) + 1;
        ensure!(
            bandwidth.len() <= machines,
            "there are {} rates for {}",
            bandwidth.len(),
            counted(machines, "machine")
        );

        let entry = |rank| Entry {
            machine: machine(rank) as u32,
            contact: Contact { local: (rank < native).then(String::new), remote: None },
            ..Entry::default()
        };
        let usual = bandwidth.last().copied().map_or(parse_rate("1gbit"), Ok).map_err(Error::msg)?;
        let port = |rank| Measurement {
            latency: latency.unwrap_or(Duration::from_micros(50)),
            bandwidth: bandwidth.get(machine(rank)).copied().unwrap_or(usual),
        };
        let ports: Vec<_> = (0..size).filter(|_| machines > 1).map(port).collect();
        let entries: Vec<_> = (0..size).map(entry).collect();
        preferences.shares_memory &= cfg!(target_os = "linux");
        Ok((DryRun::new(preferences, &entries, &ports), machines))
    }
}

fn name(
    &Forecast { choices: Choices { algorithm, channels, .. }, leaves, is_weighted, .. }: &Forecast,
) -> String {
    let details = [
        (channels > 1).then(|| format!("{channels} channels")),
        (leaves > 0).then(|| format!("{leaves} {}", if leaves == 1 { "leaf" } else { "leaves" })),
        is_weighted.then(|| "shares by bandwidth".into()),
    ];
    details.into_iter().flatten().fold(algorithm.to_string(), |name, detail| format!("{name}, {detail}"))
}
