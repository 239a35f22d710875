use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::Metadata;

use super::file::{Entry, Layout};

/// The format's own limit.
const LARGEST_HEADER: u64 = 100_000_000;

pub fn layout(file: &mut File, file_len: u64) -> Result<Layout> {
    let neither = "it is neither a .safetensors nor a .npy file";
    let mut prefix = [0; 8];
    file.read_exact(&mut prefix).ok().with_context(|| format!("{neither}: it has only {file_len} bytes"))?;
    let json_len = u64::from_le_bytes(prefix);
    ensure!(json_len <= LARGEST_HEADER, neither);
    let header_len = json_len + 8;
    ensure!(
        header_len <= file_len,
        "it is cut short in its header: it has {file_len} of at least {header_len} bytes"
    );
    let mut json = vec![0; json_len as usize];
    file.read_exact(&mut json)?;
    let metadata: Metadata = serde_json::from_slice(&json).context("its .safetensors header is damaged")?;

    let mut layout = Layout { extension: "safetensors", header_len, ..Layout::default() };
    for (name, info) in metadata.tensors() {
        let dtype = info.dtype.to_string().to_lowercase().parse().ok();
        let dtype = dtype
            .with_context(|| format!("tensor {name:?} holds {}, which webccl cannot reduce", info.dtype))?;
        let [start, end] =
            <[usize; 2]>::from(info.data_offsets).map(|offset| header_len.saturating_add(offset as u64));
        layout.entries.insert(
            name,
            Entry { dtype, shape: info.shape.iter().map(|&len| len as u64).collect(), bytes: start..end },
        );
    }
    Ok(layout)
}
