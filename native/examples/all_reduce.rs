//! The smallest all-reduce. After `cargo build --example all_reduce`:
//!
//! ```text
//! webccl run -n 4 -- target/debug/examples/all_reduce
//! ```

use webccl::{Group, Op};

fn main() -> webccl::Result<()> {
    pollster::block_on(async {
        let group = Group::from_env().await?;
        let mut values = vec![group.rank() as f32 + 1.0; 4];
        group.all_reduce(&mut values[..], Op::Sum).await?;
        println!("rank {} of {}: {values:?}", group.rank(), group.size());
        group.close().await
    })
}
