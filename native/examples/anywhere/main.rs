//! One rank's code, unchanged, in native processes and in tabs. The ranks integrate 4 / (1 + x²) from 0 to 1.
//!
//! ```text
//! cargo build --example anywhere
//! native/examples/anywhere/build target/anywhere
//! webccl run -n 2 --tabs 1 --page target/anywhere -- target/debug/examples/anywhere
//! ```

use webccl::{Gpu, Group, Op};

const STRIPS: usize = 100_000;

async fn rank() -> webccl::Result<String> {
    let gpu = Gpu::open().await;
    // Natively the environment names the hub, and in a tab the page's address does.
    let group = Group::from_env().await?;

    // Each rank samples every strip at a place of its own.
    let place = (group.rank() as f32 + 0.5) / group.size() as f32;
    let height = |strip| 4.0 / (1.0 + ((strip as f32 + place) / STRIPS as f32).powi(2));
    let mut heights: Vec<f32> = (0..STRIPS).map(height).collect();
    if let Ok(gpu) = &gpu {
        let buffer = gpu.upload(&heights);
        group.all_reduce((gpu.slice::<f32>(&buffer, ..), &mut heights), Op::Avg).await?;
    } else {
        group.all_reduce(&mut heights, Op::Avg).await?;
    }

    let mut gpus = [u32::from(gpu.is_ok())];
    group.all_reduce(&mut gpus, Op::Sum).await?;
    let (pi, size) = (heights.iter().copied().map(f64::from).sum::<f64>() / STRIPS as f64, group.size());
    group.close().await?;
    Ok(format!("pi is about {pi}, say {size} ranks, {} on a GPU", gpus[0]))
}

#[cfg(not(target_arch = "wasm32"))]
fn main() -> webccl::Result<()> {
    pollster::block_on(rank()).map(|line| println!("{line}"))
}

/// A tab cannot block, so its page awaits this instead.
#[cfg(target_arch = "wasm32")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub async fn run() -> Result<String, String> {
    rank().await.map_err(|error| error.to_string())
}

#[cfg(target_arch = "wasm32")]
fn main() {}
