//! Holds a GPU against the host. A group of three makes each call twice, on host buffers and on its
//! devices, and the results must be the same bits.

use std::collections::HashSet;
use std::thread;

use anyhow::{Context, Result, anyhow, bail, ensure};
use strum::VariantArray;
use webccl::testing::samples::{hostile_inputs, operations};
use webccl::{Algorithm, Collective, DType, Group, Hub, HubSettings, Op, ReducedOn, Request, Settings, Wire};
use webccl_core::arithmetic::{Kernel, Shader};

use crate::device::Device;
use crate::tensor::Tensor;

const RANKS: usize = 3;

/// Beside every pair of special values. It is odd, so that shares start and end inside words.
const RANDOM_ELEMENTS: usize = 10_001;

/// One call, and each rank's input.
struct Trial<'a> {
    name: String,
    request: Request,
    dtype: DType,
    inputs: &'a [Vec<u8>],
    shader: Option<Shader>,
}

/// Runs every trial with each rank on its device, or on the host. Says what passed, or what failed first.
pub fn check(devices: [Option<&Device>; RANKS]) -> Result<String> {
    let samples: Vec<_> = DType::VARIANTS
        .iter()
        .map(|&dtype| (dtype, hostile_inputs(dtype, RANKS, RANDOM_ELEMENTS, 1)))
        .collect();
    // Long enough to go round the staging ring, and to be split into equal shares that are not whole words.
    let mut long = hostile_inputs(DType::U8, RANKS, 100_003, 2);
    long.iter_mut().for_each(|input| *input = input.repeat(RANKS * 31));
    let trials: Vec<_> = samples
        .iter()
        .flat_map(|(dtype, inputs)| reductions(*dtype, inputs))
        .chain(collectives(&long))
        .collect();

    let hub = Hub::start(HubSettings::new(RANKS))?;
    let run_rank = async |rank: usize| {
        let mut settings = Settings::for_url(hub.url());
        (settings.rank, settings.kernels) = (Some(rank), Some(ReducedOn::Device));
        let group = Group::with_settings(settings).await?;
        for trial in &trials {
            let outcome = trial.run(&group, devices[rank]).await.with_context(|| trial.name.clone());
            outcome.map_err(|error| group.abort(format!("{error:#}")))?;
        }
        group.close().await
    };
    thread::scope(|scope| {
        let threads: [_; RANKS] =
            std::array::from_fn(|rank| scope.spawn(move || pollster::block_on(run_rank(rank))));
        let results = threads.map(|thread| thread.join().map_err(|_| anyhow!("a rank panicked")));
        results.into_iter().try_for_each(|result| anyhow::Ok(result??))
    })?;
    let kernels: HashSet<_> = trials.iter().flat_map(|trial| &trial.shader).collect();
    Ok(format!("{} kernels in {} calls gave the host's bits", kernels.len(), trials.len()))
}

/// Every operation and wire for a type: by ring, which passes partial results on, and directly, which
/// combines the inputs as they are.
fn reductions(dtype: DType, inputs: &[Vec<u8>]) -> Vec<Trial<'_>> {
    let mut trials = Vec::new();
    for (op, &wire) in
        operations(dtype).into_iter().flat_map(|op| Wire::VARIANTS.iter().map(move |wire| (op, wire)))
    {
        let Ok(kernel) = Kernel::new(dtype, &op.into()).and_then(|kernel| kernel.with_wire(wire)) else {
            continue;
        };
        trials.extend([Algorithm::Ring, Algorithm::Direct].map(|algorithm| Trial {
            name: format!("{algorithm} all-reduce of {dtype} by {op:?} on the {wire} wire"),
            request: Request {
                operator: Some(op.into()),
                algorithm: Some(algorithm),
                wire,
                ..Request::new(Collective::AllReduce)
            },
            dtype,
            inputs,
            shader: kernel.shader(),
        }));
    }
    trials
}

/// Every collective that has a buffer, on bytes.
fn collectives(inputs: &[Vec<u8>]) -> impl Iterator<Item = Trial<'_>> {
    let all = Collective::VARIANTS
        .iter()
        .filter(|&&collective| !collective.is_message() && collective != Collective::Barrier);
    all.map(move |&collective| Trial {
        name: format!("{collective} of {} bytes", inputs[0].len()),
        request: Request { operator: Some(Op::Sum.into()), root: Some(1), ..Request::new(collective) },
        dtype: DType::U8,
        inputs,
        shader: None,
    })
}

impl Trial<'_> {
    async fn run(&self, group: &Group, device: Option<&Device>) -> Result<()> {
        let (mut expected, _) = self.call(group, None).await?;
        let (mut got, reduced_on) = self.call(group, device).await?;
        let is_due_on_device = device.is_some() && self.shader.is_some();
        ensure!(
            !is_due_on_device || reduced_on == Some(ReducedOn::Device),
            "the kernel did not run on the GPU"
        );

        let (got, expected, size) = (&*got.download(group).await?, &*expected.bytes(), self.dtype.size());
        if got != expected {
            let index = got.iter().zip(expected).take_while(|(got, expected)| got == expected).count() / size;
            let bits = |bytes: &[u8]| {
                bytes[index * size..][..size].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
            };
            let inputs: Vec<_> = self.inputs.iter().map(|input| bits(input)).collect();
            bail!(
                "element {index} is {:#x}, not {:#x}; the ranks' inputs there are {inputs:x?}",
                bits(got),
                bits(expected)
            );
        }
        Ok(())
    }

    async fn call(&self, group: &Group, device: Option<&Device>) -> Result<(Tensor, Option<ReducedOn>)> {
        let input = &self.inputs[group.rank()];
        let mut tensor = Tensor::new(device, self.dtype, input.len() / self.dtype.size())?;
        tensor.bytes().copy_from_slice(input);
        tensor.upload(group).await?;
        let stats = group.call(self.request.clone(), tensor.buffer()).await?;
        Ok((tensor, stats.reduced_on))
    }
}
