//! `webccl all-reduce`: combines the ranks' tensor files into one of the same layout.

mod file;
mod mean;
mod npy;
mod safetensors;

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use webccl::{DType, Group, Op, ReducedOn, Settings};

use self::file::{Entry, Input, Output};
use self::mean::Float;
use crate::counted;
use crate::device::{Device, Memory};
use crate::streams::say;
use crate::tensor::Tensor;

/// Tensors of one type are reduced together, this many bytes at a time, whatever the files' size.
const BATCH_BYTES: u64 = 8 << 20;

/// As one rank, reduce every tensor of a .safetensors or .npy file with the other ranks' files
#[derive(clap::Args)]
pub struct AllReduce {
    /// The file to read; {rank} is replaced by the rank
    input: String,
    /// The file to write, which is replaced only if all goes well; {rank} is replaced by the rank
    #[arg(short, long)]
    output: String,
    /// sum, prod, min, max, avg, and, or, xor. Means of integers and bools are rounded toward zero
    #[arg(long, default_value = "sum", value_parser = crate::words::op)]
    op: Op,
    /// Where the tensors are reduced
    #[arg(long, value_enum, default_value = "host")]
    memory: Memory,
}

impl AllReduce {
    pub async fn execute(self) -> Result<()> {
        let mut settings = Settings::from_env()?;
        settings.kernels.get_or_insert(ReducedOn::Device);
        let group = Group::with_settings(settings).await?;
        let path = |pattern: &str| PathBuf::from(pattern.replace("{rank}", &group.rank().to_string()));
        let (input, output) = (path(&self.input), path(&self.output));

        // Whatever stops one rank, all ranks say.
        let (written, summary) =
            self.reduce(&group, &input, &output).await.map_err(|error| group.abort(format!("{error:#}")))?;
        group.barrier().await?;
        written.commit().map_err(|error| {
            group.abort(format!(
                "cannot replace {}, though other ranks may have replaced theirs: {error}",
                output.display()
            ))
        })?;
        group.barrier().await?;
        if group.rank() == 0 {
            say(format_args!("Wrote {}: {summary}", output.display()));
        }
        if group.size() == 1 {
            say(
                "This was the only rank. To combine N files, use: webccl run -n N -- webccl all-reduce 'in{rank}' ...",
            );
        }
        Ok(group.close().await?)
    }

    /// Writes the whole result beside the output, and sums up what was done.
    async fn reduce(&self, group: &Group, input: &Path, output: &Path) -> Result<(Output, String)> {
        let (reading, writing) =
            (|| format!("cannot use {}", input.display()), || format!("cannot write {}", output.display()));
        let mut source = Input::open(input).with_context(reading)?;
        let mut sink = Output::create(output, &source).with_context(writing)?;
        let gpu = self.memory.open().await?;
        let entries = source.layout.entries.clone();
        compare_with_first_rank(group, input, &entries).await?;

        let mut by_type = BTreeMap::<DType, Vec<(&String, &Entry)>>::new();
        entries.iter().for_each(|(name, entry)| by_type.entry(entry.dtype).or_default().push((name, entry)));
        let mut progress = Progress::new(group, entries.values().map(Entry::len).sum());
        let mut summary = vec![format!("the {} over {}", self.op, counted(group.size(), "rank"))];
        for (dtype, tensors) in by_type {
            // The mean of bools, rounded toward zero like any integer's. Checkpoints hold masks as bools.
            let op = if (dtype, self.op) == (DType::Bool, Op::Avg) { Op::Min } else { self.op };
            let (mut buffer, mut reduced_on) = (None, None);
            for batch in batches(tensors.iter().map(|(_, entry)| entry.bytes.clone())) {
                let len: u64 = batch.iter().map(|range| range.end - range.start).sum();
                let tensor = sized(&mut buffer, gpu.as_ref(), dtype, len as usize)?;
                source.read(&batch, tensor.bytes()).with_context(reading)?;
                tensor.upload(group).await?;
                let stats = group.all_reduce(tensor.buffer(), op).await;
                reduced_on = stats
                    .with_context(|| format!("tensor {:?} of {}", tensors[0].0, input.display()))?
                    .reduced_on;
                let result = tensor.download(group).await?;
                if let Some(float) = Float::of(dtype).filter(|_| op == Op::Avg)
                    && let suspects = float.not_finite(result)
                    && !suspects.is_empty()
                {
                    let mut input = vec![0; result.len()];
                    source.read(&batch, &mut input).with_context(reading)?;
                    float.average_again(group, &suspects, &input, result).await?;
                }
                sink.write(&batch, result).with_context(writing)?;
                progress.advance(len);
            }
            let tensors = counted(tensors.len(), &format!("{dtype} tensor"));
            summary.push(format!("{tensors} reduced on the {}", reduced_on.unwrap_or(ReducedOn::Host)));
        }
        sink.finish().with_context(writing)?;
        Ok((sink, summary.join(", ")))
    }
}

/// The last batch's buffer, if it has the right length.
fn sized<'a>(
    last: &'a mut Option<Tensor>,
    gpu: Option<&Device>,
    dtype: DType,
    len: usize,
) -> Result<&'a mut Tensor> {
    let fitting = last.take().and_then(|mut tensor| (tensor.bytes().len() == len).then_some(tensor));
    Ok(last.insert(fitting.map_or_else(|| Tensor::new(gpu, dtype, len / dtype.size()), Ok)?))
}

/// Cuts ranges of a file into lists of [`BATCH_BYTES`].
fn batches(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Vec<Range<u64>>> {
    let (mut batches, mut room) = (Vec::<Vec<_>>::new(), 0);
    for mut range in ranges {
        while !range.is_empty() {
            if room == 0 {
                batches.push(Vec::new());
                room = BATCH_BYTES;
            }
            let len = room.min(range.end - range.start);
            batches.last_mut().into_iter().for_each(|batch| batch.push(range.start..range.start + len));
            (range.start, room) = (range.start + len, room - len);
        }
    }
    batches
}

async fn compare_with_first_rank(group: &Group, path: &Path, ours: &BTreeMap<String, Entry>) -> Result<()> {
    let path = path.display().to_string();
    let mut text = serde_json::to_vec(&(&path, ours))?;
    let mut len = [text.len() as u64];
    group.broadcast(&mut len, 0).await?;
    text.resize(len[0] as usize, 0);
    group.broadcast(&mut text, 0).await?;
    let (their_path, theirs): (String, BTreeMap<String, Entry>) = serde_json::from_slice(&text)?;

    if their_path == path
        && group.rank() > 0
        && std::env::var("LOCAL_RANK").is_ok_and(|local| local == group.rank().to_string())
    {
        say(format_args!(
            "This rank reads {path}, as rank 0 does. For a file of its own, put {{rank}} in the name."
        ));
    }
    for name in ours.keys().chain(theirs.keys()) {
        let [here, there] =
            [ours, &theirs].map(|entries| entries.get(name).map(|entry| (entry.dtype, &entry.shape)));
        if here != there {
            let [here, there] = [here, there]
                .map(|found| found.map_or("missing".into(), |(dtype, shape)| format!("{dtype} {shape:?}")));
            bail!("tensor {name:?} is {here} in {path}, but {there} in rank 0's {their_path}");
        }
    }
    Ok(())
}

/// One line on the terminal, which each update overwrites.
struct Progress {
    done: u64,
    total: u64,
    is_shown: bool,
}

impl Progress {
    fn new(group: &Group, total: u64) -> Self {
        let is_shown = std::io::stderr().is_terminal()
            || (group.rank() == 0 && std::env::var_os(crate::run::SHOW_PROGRESS).is_some());
        Self { done: 0, total, is_shown }
    }

    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        if self.is_shown {
            let [done, total] = [self.done, self.total].map(|bytes| bytes as f64 / 1e6);
            write!(std::io::stderr(), "{done:.1} of {total:.1} MB ({:.0}%)\r", 100.0 * done / total).ok();
        }
    }
}
