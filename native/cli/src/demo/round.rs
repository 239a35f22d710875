//! One round of the demo: the ranks sum a buffer, check and time that, and compare notes.

use std::time::Instant;

use anyhow::Result;
use webccl::{Algorithm, DType, Gpu, Group, Op, ReducedOn};

use crate::device::Device;
use crate::tensor::Tensor;

/// The sizes in the page's plot. The terminal shows the last.
pub const COUNTS: [usize; 5] = [251, 2003, 16_001, 128_021, 1_000_003];

#[derive(Clone, Copy)]
pub struct Round {
    pub algorithm: Algorithm,
    pub count: usize,
}

/// What one rank found.
pub struct Report {
    pub on_device: bool,
    pub wrong: u32,
    pub hash: u32,
}

impl Round {
    pub fn all(group: &Group) -> Vec<Self> {
        let forced = group.preferences().algorithm;
        let algorithms = forced.map_or(vec![Algorithm::Ring, Algorithm::DoubleTree], |forced| vec![forced]);
        algorithms.into_iter().flat_map(|algorithm| COUNTS.map(|count| Self { algorithm, count })).collect()
    }

    pub async fn play(self, group: &Group, gpu: Option<&Gpu>) -> Result<Vec<Report>> {
        let mut tensor = Tensor::new(gpu.cloned().map(Device::Wgpu).as_ref(), DType::F32, self.count)?;
        for (index, value) in tensor.bytes().as_chunks_mut().0.iter_mut().enumerate() {
            *value = input(group.rank(), index).to_le_bytes();
        }
        tensor.upload(group).await?;
        let stats = group.all_reduce(tensor.buffer(), Op::Sum).algorithm(self.algorithm).await?;

        let sums = tensor.download(group).await?.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        let wrong =
            sums.clone().enumerate().filter(|&(index, sum)| !is_right(group.size(), sum, index)).count();
        let hash = sums.fold(0x811c_9dc5, |hash, sum| (hash ^ sum.to_bits()).wrapping_mul(0x0100_0193));

        // The first call may have opened links and compiled the kernel.
        group.barrier().await?;
        let start = Instant::now();
        group.all_reduce(tensor.buffer(), Op::Sum).algorithm(self.algorithm).await?;
        let microseconds = start.elapsed().as_micros() as u32;

        let report =
            [u32::from(stats.reduced_on == Some(ReducedOn::Device)), wrong as u32, hash, microseconds];
        let mut reports = vec![[0; 4]; group.size()];
        group.all_gather((&report, reports.as_flattened_mut())).await?;
        Ok(reports
            .iter()
            .map(|&[on_device, wrong, hash, _]| Report { on_device: on_device == 1, wrong, hash })
            .collect())
    }
}

pub fn agree(reports: &[Report]) -> bool {
    reports.iter().all(|report| report.wrong == 0 && report.hash == reports[0].hash)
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
