//! Sums a cudarc slice over the ranks: `webccl run -n 2 -- cuda_slice`. It needs the feature `cuda`.

use webccl::cuda::cudarc::driver::CudaContext;
use webccl::cuda::{Cuda, lend};
use webccl::{Group, Op};

const COUNT: usize = 4_000_001;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    pollster::block_on(async {
        let group = Group::from_env().await?;
        let stream = CudaContext::new(Cuda::open()?.ordinal())?.new_stream()?;
        let input = stream.clone_htod(&vec![1 + group.rank() as u32; COUNT])?;
        let mut values = stream.alloc_zeros::<u32>(COUNT)?;

        // Work on the stream need not have ended: the call comes after it.
        stream.memcpy_dtod(&input, &mut values)?;
        group.all_reduce(lend(&mut values), Op::Sum).await?;

        let sum: u32 = (1..=group.size() as u32).sum();
        assert!(stream.clone_dtoh(&values)?.iter().all(|&value| value == sum));
        println!("rank {} has {COUNT} sums of {sum}", group.rank());
        Ok(group.close().await?)
    })
}
