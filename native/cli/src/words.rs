//! Reads the values that several commands take.

use webccl::{Collective, DType, Op, Wire};

pub fn collective(name: &str) -> Result<Collective, &'static str> {
    name.parse().map_err(|_| {
        "the collectives are all-reduce, reduce, reduce-scatter, broadcast, all-gather, gather, scatter, all-to-all, barrier"
    })
}

pub fn dtype(name: &str) -> Result<DType, &'static str> {
    name.parse().map_err(|_| "the types are f16, bf16, f32, f64, i8 to i64, u8 to u64, bool")
}

pub fn op(name: &str) -> Result<Op, &'static str> {
    name.parse().map_err(|_| "the operations are sum, prod, min, max, avg, and, or, xor")
}

pub fn wire(name: &str) -> Result<Wire, &'static str> {
    name.parse().map_err(|_| "the wires are exact, bf16, int8")
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_end_matches('B').trim_end_matches('i');
    let power = ["", "K", "M", "G"].iter().position(|name| unit.eq_ignore_ascii_case(name));
    let size = power
        .zip(digits.parse::<usize>().ok())
        .and_then(|(power, number)| number.checked_mul(1 << (10 * power)));
    size.ok_or("a size is a whole number, which K, M or G may follow")
}
