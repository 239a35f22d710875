//! A tab's part in the demo is `www/page/demo.js`, which makes the same calls.

use std::io::Write;
use std::thread;

use anyhow::{Result, anyhow, ensure};
use pollster::block_on;
use webccl::{Algorithm, DType, Gpu, Group, Op, ReducedOn, Settings};

use crate::serve::{HubOptions, invitation};
use crate::tensor::{Device, Tensor};

const COUNT: usize = 1_000_003;

/// Start a hub and ranks, all-reduce GPU buffers, and check the result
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

/// From each rank: whether it is a tab, whether it reduced on its GPU, its wrong sums, and their hash.
type Reports = Vec<[u32; 4]>;

impl Demo {
    pub fn execute(self) -> Result<()> {
        let (ranks, settings) = (usize::from(self.ranks), Settings::from_env()?);
        let (gpu, mut out) = (block_on(Gpu::open()), std::io::stdout());
        match &gpu {
            Ok(gpu) => {
                writeln!(out, "Native ranks use {}.", crate::info::describe(&gpu.device().adapter_info()))?
            }
            Err(cause) => writeln!(out, "Native ranks use host kernels, as {cause}.")?,
        }
        let hub = self.hub.start(ranks, self.tabs, None)?;
        if self.tabs > 0 {
            writeln!(out, "{}", invitation(&hub, self.tabs))?;
        }

        let results = thread::scope(|scope| {
            let spawn = |rank| {
                let (mut settings, gpu) = (settings.clone(), gpu.as_ref().ok());
                (settings.url, settings.rank, settings.size) = (Some(hub.local_url()), Some(rank), None);
                settings.insecure = self.hub.insecure;
                settings.kernels.get_or_insert(ReducedOn::Device);
                scope.spawn(move || block_on(run_rank(settings, gpu)))
            };
            let threads: Vec<_> = (0..ranks).map(spawn).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().map_err(|_| anyhow!("a rank panicked"))?)
                .collect::<Result<Vec<_>>>()
        })?;
        block_on(hub.ended())?;

        writeln!(out, "\nThe sum of {COUNT} f32 from each of {} ranks:\n", ranks + self.tabs)?;
        writeln!(out, "{:20}{:6}{:9}{:12}{:7}hash", "algorithm", "rank", "runs in", "reduced on", "wrong")?;
        let mut all_agree = true;
        for (algorithm, reports) in &results[0] {
            for (rank, &[is_tab, on_device, wrong, hash]) in reports.iter().enumerate() {
                let (place, kernels) = (
                    if is_tab == 1 { "a tab" } else { "native" },
                    if on_device == 1 { "device" } else { "host" },
                );
                writeln!(out, "{algorithm:20}{rank:<6}{place:9}{kernels:12}{wrong:<7}{hash:08x}")?;
                all_agree &= wrong == 0 && hash == reports[0][3];
            }
        }
        ensure!(all_agree, "the ranks' results are wrong or differ");
        writeln!(out, "\nAll ranks hold the same, right bits.")?;
        Ok(())
    }
}

/// Scattered over -1 to 1 with full precision, so that the order of a sum shows in its bits.
fn input(rank: usize, index: usize) -> f32 {
    let mixed = (index as u32 ^ (rank as u32 + 1).wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
    (mixed ^ (mixed >> 15)).wrapping_mul(0xc2b2_ae35) as i32 as f32 / 2_f32.powi(31)
}

fn is_right(size: usize, sum: f32, index: usize) -> bool {
    let exact: f64 = (0..size).map(|rank| f64::from(input(rank, index))).sum();
    (f64::from(sum) - exact).abs() <= (size * size) as f64 / 2_f64.powi(24)
}

async fn run_rank(settings: Settings, gpu: Option<&Gpu>) -> Result<Vec<(Algorithm, Reports)>> {
    let mut tensor = Tensor::new(gpu.cloned().map(Device::Wgpu).as_ref(), DType::F32, COUNT)?;
    let group = Group::with_settings(settings).await?;
    let mut results = Vec::new();
    for algorithm in group
        .preferences()
        .algorithm
        .map_or(vec![Algorithm::Ring, Algorithm::DoubleTree], |forced| vec![forced])
    {
        for (index, value) in tensor.bytes().as_chunks_mut().0.iter_mut().enumerate() {
            *value = input(group.rank(), index).to_le_bytes();
        }
        tensor.upload(&group).await?;
        let stats = group.all_reduce(tensor.buffer(), Op::Sum).algorithm(algorithm).await?;

        let sums =
            tensor.download(&group).await?.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        let wrong =
            sums.clone().enumerate().filter(|&(index, sum)| !is_right(group.size(), sum, index)).count();
        let hash = sums.fold(0x811c_9dc5, |hash, sum| (hash ^ sum.to_bits()).wrapping_mul(0x0100_0193));
        let report = [0, u32::from(stats.reduced_on == Some(ReducedOn::Device)), wrong as u32, hash];
        let mut reports = vec![[0; 4]; group.size()];
        group.all_gather((&report, reports.as_flattened_mut())).await?;
        results.push((algorithm, reports));
    }
    group.close().await?;
    Ok(results)
}
