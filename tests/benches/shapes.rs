//! Every type, and a list of small tensors, beside one f32 buffer of the same bytes: host, 2 ranks.

use std::process::ExitCode;
use std::time::Instant;

use strum::VariantArray;
use webccl::{Buffer, DType, Fused, Group, Op, Untyped, testing};
use webccl_tests::reference::{float_bits, operations, to_bytes};
use webccl_tests::targets::{Targets, median};

const LIMIT: f64 = 1.5;

fn main() -> ExitCode {
    println!(
        "| all-reduce | bytes | its slowest operation | time over f32 sum's | limit | |\n|---|--:|---|--:|--:|---|"
    );
    let rows = testing::run(2, async |group| {
        let mut rows = Vec::new();
        for bytes in [64 << 10, 1 << 20, 16 << 20] {
            for &dtype in DType::VARIANTS {
                let mut worst = (Op::Sum, 0.0);
                for op in operations(dtype).into_iter().filter(|&op| op != Op::Avg || dtype.is_float()) {
                    // Zeros and ones stay finite however often they are added or multiplied.
                    let element =
                        if dtype.is_float() { float_bits(dtype, f64::from(op == Op::Prod)) } else { 1 };
                    let mut values = Untyped(dtype, to_bytes(dtype, vec![element; bytes / dtype.size()]));
                    let ratio = ratio(&group, &mut values, op, bytes).await;
                    worst = if ratio > worst.1 { (op, ratio) } else { worst };
                }
                rows.push((dtype.to_string(), bytes, format!("{:?}", worst.0), worst.1));
            }
        }
        let mut list = Fused::new(vec![vec![0.0_f32; 1024]; 1000]);
        rows.push((
            "1,000 fused f32 tensors".into(),
            4_096_000,
            "Sum".into(),
            ratio(&group, &mut list, Op::Sum, 4_096_000).await,
        ));
        rows
    });
    let mut targets = Targets::default();
    for (what, bytes, op, ratio) in &rows[0] {
        println!("| {what} | {bytes} | {op} | {ratio:.2}x | {LIMIT}x | {} |", targets.judge(*ratio <= LIMIT));
    }
    targets.exit_code()
}

/// The median over alternating batches.
async fn ratio(group: &Group, buffer: &mut dyn Buffer, op: Op, bytes: usize) -> f64 {
    let (mut plain, calls) = (vec![0.0_f32; bytes / 4], (8 << 20) / bytes + 1);
    let time = async |buffer: &mut dyn Buffer, op: Op| {
        group.all_reduce(&mut *buffer, op).await.unwrap();
        let start = Instant::now();
        for _ in 0..calls {
            group.all_reduce(&mut *buffer, op).await.unwrap();
        }
        start.elapsed().as_secs_f64()
    };
    let mut ratios = Vec::new();
    for _ in 0..7 {
        ratios.push(time(buffer, op).await / time(&mut plain, Op::Sum).await);
    }
    median(ratios)
}
