//! `webccl demo`. A tab's part in it is `www/page/demo.js`, which makes the same calls.

mod live;
mod round;

use std::io::Write;
use std::thread;

use anyhow::{Result, anyhow, ensure};
use pollster::block_on;
use webccl::{Gpu, Group, Rank, ReducedOn, Settings};

use self::round::{COUNTS, Report, Round, agree};
use crate::cards::Card;
use crate::hub::{HubOptions, invitation};
use crate::streams;

const SHOWN_COUNT: usize = COUNTS[COUNTS.len() - 1];

/// Start a hub and ranks, all-reduce GPU buffers, and check the result
///
/// With --open it goes on until Ctrl-C, while tabs come and go.
#[derive(clap::Args)]
pub struct Demo {
    /// Native ranks
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=64))]
    ranks: u16,
    /// Browser tabs to wait for
    #[arg(long, default_value_t = 0)]
    tabs: usize,
    #[command(flatten)]
    hub: HubOptions,
}

struct Outcome {
    pages: Vec<Rank>,
    rounds: Vec<(Round, Vec<Report>)>,
}

impl Demo {
    pub fn execute(self) -> Result<()> {
        let (ranks, settings) = (usize::from(self.ranks), Settings::from_env()?);
        let (gpu, mut out) = (block_on(Gpu::open()), std::io::stdout());
        let adapter = match &gpu {
            Ok(gpu) => crate::device::describe(&gpu.device().adapter_info()),
            Err(_) => "host kernels".into(),
        };
        let reason = gpu.as_ref().err().map(|cause| format!(", as {cause}")).unwrap_or_default();
        writeln!(out, "Native ranks use {adapter}{reason}.")?;
        let hub = self.hub.start(self.hub.settings(ranks, self.tabs, None)?)?;
        if self.tabs > 0 || self.hub.open {
            writeln!(out, "{}", invitation(&hub, self.tabs))?;
        }
        if self.hub.open {
            writeln!(out, "Tabs may come and go. Press Ctrl-C to stop.")?;
        }

        let link = if hub.is_exposed() { hub.url() } else { String::new() };
        let card = Card { program: "demo", adapter: &adapter, invitation: &link };
        let run_rank = async |rank: Rank| {
            let (mut settings, gpu) = (settings.clone(), gpu.as_ref().ok());
            (settings.url, settings.rank, settings.size) = (Some(hub.local_url()), Some(rank), None);
            (settings.name, settings.insecure) = (Some(format!("Native {rank}")), self.hub.insecure);
            settings.kernels.get_or_insert(ReducedOn::Device);
            if !self.hub.open {
                return run_once(settings, gpu, &card).await.map(Some);
            }
            // The others go on for ever, so this is the last chance to say why.
            let ended = live::run_rank(settings, gpu, &card).await;
            match &ended {
                Err(error) if streams::is_unread(error) => std::process::exit(streams::UNREAD.into()),
                Err(error) => streams::say(format_args!("webccl: native rank {rank} has stopped: {error:#}")),
                Ok(()) => {}
            }
            ended.map(|()| None)
        };
        let outcomes = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..ranks).map(|rank| scope.spawn(move || block_on(run_rank(rank)))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().map_err(|_| anyhow!("a rank panicked"))?)
                .collect::<Result<Vec<_>>>()
        })?;
        block_on(hub.ended())?;
        outcomes[0].as_ref().map_or(Ok(()), Outcome::print)
    }
}

async fn run_once(settings: Settings, gpu: Option<&Gpu>, card: &Card<'_>) -> Result<Outcome> {
    let group = Group::with_settings(settings).await?;
    let mut outcome = Outcome { pages: card.exchange(&group).await?, rounds: Vec::new() };
    for round in Round::all(&group) {
        if round.count == SHOWN_COUNT || !outcome.pages.is_empty() {
            let reports = round.play(&group, gpu).await.map_err(|error| group.abort(format!("{error:#}")))?;
            outcome.rounds.push((round, reports));
        }
    }
    group.close().await?;
    Ok(outcome)
}

impl Outcome {
    fn print(&self) -> Result<()> {
        let (mut out, ranks) = (std::io::stdout(), self.rounds[0].1.len());
        writeln!(out, "\nThe sum of {SHOWN_COUNT} f32 from each of {ranks} ranks:\n")?;
        writeln!(out, "{:20}{:6}{:9}{:12}{:7}hash", "algorithm", "rank", "runs in", "reduced on", "wrong")?;
        for (Round { algorithm, .. }, reports) in
            self.rounds.iter().filter(|(round, _)| round.count == SHOWN_COUNT)
        {
            for (rank, Report { on_device, wrong, hash }) in reports.iter().enumerate() {
                let place = if self.pages.contains(&rank) { "a tab" } else { "native" };
                let kernels = if *on_device { "device" } else { "host" };
                writeln!(out, "{algorithm:20}{rank:<6}{place:9}{kernels:12}{wrong:<7}{hash:08x}")?;
            }
        }
        ensure!(
            self.rounds.iter().all(|(_, reports)| agree(reports)),
            "the ranks' results are wrong or differ"
        );
        Ok(writeln!(out, "\nAll ranks hold the same, right bits.")?)
    }
}
