//! The kernel's text and constants, for every interface that compiles it.

use webccl_core::arithmetic::{DType, OpKind, Shader};

const KERNEL: &str = concat!(
    include_str!("wgsl/float.wgsl"),
    include_str!("wgsl/element.wgsl"),
    include_str!("wgsl/packing.wgsl"),
    include_str!("wgsl/reduce.wgsl")
);

/// The WGSL module of a variant. Its entry point is `main`.
pub fn source(shader: &Shader) -> String {
    let (custom, call) = match (shader.custom.as_deref(), shader.dtype) {
        (None, _) => ("", "a"),
        (Some(custom), DType::F32) => {
            (custom, "vec2(bitcast<u32>(combine(bitcast<f32>(a.x), bitcast<f32>(b.x))), 0u)")
        }
        (Some(custom), DType::I8 | DType::I16 | DType::I32) => {
            (custom, "vec2(u32(combine(i32(a.x), i32(b.x))), 0u)")
        }
        (Some(custom), dtype) if dtype.size() == 8 => (custom, "combine(a, b)"),
        (Some(custom), _) => (custom, "vec2(combine(a.x, b.x), 0u)"),
    };
    // The caller's text comes first, so that errors in it have their own line numbers.
    format!(
        "{custom}\nfn combine_custom(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {{ return {call}; }}\n{KERNEL}"
    )
}

/// The values of a variant's `override` constants.
pub fn constants(shader: &Shader) -> [(&'static str, f64); 5] {
    use DType::*;
    let (raw_size, partial_size) = (shader.dtype.size() as u8, shader.op.partial_size(shader.dtype) as u8);
    let kind = match shader.dtype {
        I8 | I16 | I32 | I64 => 1,
        Bool => 2,
        F32 if shader.op != OpKind::Custom => 3,
        F16 if shader.op != OpKind::Custom => 4,
        Bf16 if shader.op != OpKind::Custom => 5,
        // A custom operation gets a float's bits as they are.
        _ => 0,
    };
    let (op, wire) = (shader.op as u8, shader.wire as u8);
    [("KIND", kind), ("OP", op), ("WIRE", wire), ("RAW_SIZE", raw_size), ("PARTIAL_SIZE", partial_size)]
        .map(|(name, value)| (name, value.into()))
}
