//! The arithmetic, one element at a time and in the plainest way, to hold the kernels against.

pub use webccl::testing::samples::{hostile_inputs, operations, specials, to_bytes};
use webccl::{DType, Op, bf16, f16};

pub fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// The bits of the nearest float, with one NaN.
pub fn float_bits(dtype: DType, value: f64) -> u64 {
    match (dtype, value.is_nan()) {
        (DType::F16, true) => 0x7e00,
        (DType::Bf16, true) => 0x7fc0,
        (DType::F32, true) => 0x7fc0_0000,
        (_, true) => 0x7ff8_0000_0000_0000,
        (DType::F16, _) => f16::from_f32_const(value as f32).to_bits().into(),
        (DType::Bf16, _) => bf16::from_f32_const(value as f32).to_bits().into(),
        (DType::F32, _) => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

fn reduce_floats(dtype: DType, op: Op, elements: &[u64]) -> u64 {
    let values = elements.iter().map(|&bits| match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f64_const(),
        DType::Bf16 => f32::from_bits((bits as u32) << 16).into(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    });
    // f64 has more than twice f32's digits, so rounding twice gives what f32 arithmetic would.
    let accumulated = |value: f64| if dtype == DType::F64 { value } else { f64::from(value as f32) };
    let result = values.reduce(|a, b| match op {
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        Op::Min => std::cmp::min_by(a, b, f64::total_cmp),
        Op::Max => std::cmp::max_by(a, b, f64::total_cmp),
        Op::Prod => accumulated(a * b),
        _ => accumulated(a + b),
    });
    let result = match op {
        Op::Avg => result.unwrap() / elements.len() as f64,
        Op::ScaledSum(factor) => result.unwrap() * accumulated(factor),
        _ => result.unwrap(),
    };
    float_bits(dtype, result)
}

fn reduce_integers(dtype: DType, op: Op, elements: &[u64]) -> u64 {
    let spare = 64 - 8 * dtype.size();
    let values = elements.iter().map(|&bits| match dtype {
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => i128::from((bits << spare) as i64 >> spare),
        DType::Bool => i128::from(bits != 0),
        _ => i128::from(bits),
    });
    let result = values.reduce(|a, b| match op {
        Op::Prod => a.wrapping_mul(b),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        _ => a + b,
    });
    match (op, dtype) {
        (Op::Avg, _) => (result.unwrap() / elements.len() as i128) as u64,
        (_, DType::Bool) => u64::from(result != Some(0)),
        _ => result.unwrap() as u64,
    }
}

/// Folds the inputs from first to last.
pub fn reduce(dtype: DType, op: Op, inputs: &[Vec<u8>]) -> Vec<u8> {
    let (size, reduce) = (dtype.size(), if dtype.is_float() { reduce_floats } else { reduce_integers });
    let mut elements = vec![0; inputs.len()];
    let element = |at: usize| {
        for (element, input) in elements.iter_mut().zip(inputs) {
            *element = bits(&input[at..at + size]);
        }
        reduce(dtype, op, &elements)
    };
    to_bytes(dtype, (0..inputs[0].len()).step_by(size).map(element))
}

/// Whether the WGSL kernels do it.
pub fn has_shader(dtype: DType, op: Op) -> bool {
    dtype != DType::F64 && (op != Op::Avg || dtype.is_float())
}
