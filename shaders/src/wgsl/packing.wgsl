// The formats of compressed calls. The twin of the host's `packing.rs`, which describes them.

const EXACT = 0u;
const AS_BF16 = 1u;
const AS_INT8 = 2u;

override WIRE: u32 = 0u;

const BLOCK = 128u;
const BLOCK_WORDS = 33u;

fn int8_scale(largest: u32) -> u32 {
    // The factor is 1 / 126.
    return max((multiply_f32(largest, 0x3c020821u) | 0x1ffu) + 1u, 0x800000u);
}

// A scale is a count below 2^15 times a power of two.
fn invert_scale(scale: u32) -> u32 {
    return divide_f32(0x3f800000u, unpack(scale).significand >> 9u) + ((141u - exponent_field(scale)) << 23u);
}

fn pack_int8(x: u32, inverse: u32) -> u32 {
    let steps = unpack(multiply_f32(x, inverse));
    let rounded = shift_to_even(steps.significand, u32(clamp(150 - steps.exponent, 1, 31)));
    let code = select(rounded, 127u + u32(is_nan(x)), magnitude(x) >= INFINITY);
    return select(code, 0u - code, x >= SIGN) & 0xffu;
}

fn unpack_int8(byte: u32, scale: u32) -> u32 {
    let code = i32(byte << 24u) >> 24u;
    let special = select(INFINITY, NAN, code == -128);
    return multiply_f32(bitcast<u32>(f32(code)), select(scale, special, abs(code) > 126));
}
