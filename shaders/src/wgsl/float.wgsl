// IEEE 754 arithmetic on the bits of floats: ties to even, subnormals kept.
//
// WGSL lets hardware flush subnormals, drop the sign of zero, round either way and do anything with Inf
// and NaN. So a value becomes an f32 only where operands and result are safely normal and the hardware
// has shown that it rounds to even. All else is integer code.

const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const NAN = 0x7fc00000u;

// Magnitudes from the one to below the other have sums that are zero or normal.
const SAFE_LEAST = 25u << 23u;
const SAFE_LIMIT = 254u << 23u;

// Set once for each invocation, before any arithmetic.
var<private> hardware_rounds_to_even: bool;

// Four sums and four products that tell ties-to-even from other roundings. `zero` is unknown to the
// compiler, which would otherwise work them out itself.
fn probe_rounding(zero: u32) {
    let a = bitcast<vec4<f32>>(vec4(0x3f800000u, 0x3f800001u, 0xbf800000u, 0xbf800001u) + zero);
    let b = bitcast<vec4<f32>>(vec4(0x33800000u, 0x33800000u, 0xb3c00000u, 0xb3000000u) + zero);
    let sums = vec4(0x3f800000u, 0x3f800002u, 0xbf800001u, 0xbf800001u);
    let c = bitcast<vec4<f32>>(vec4(0x3f800001u, 0x3f800003u, 0x3f800001u, 0x3f800001u) + zero);
    let d = bitcast<vec4<f32>>(vec4(0x3fc00000u, 0x3fc00000u, 0xbfe00000u, 0xbfa00000u) + zero);
    let products = vec4(0x3fc00002u, 0x3fc00004u, 0xbfe00002u, 0xbfa00001u);
    hardware_rounds_to_even = all(bitcast<vec4<u32>>(a + b) == sums) && all(bitcast<vec4<u32>>(c * d) == products);
}

fn magnitude(x: u32) -> u32 {
    return x & ~SIGN;
}

fn is_nan(x: u32) -> bool {
    return magnitude(x) > INFINITY;
}

fn exponent_field(x: u32) -> u32 {
    return magnitude(x) >> 23u;
}

// A finite magnitude is significand * 2^(exponent - 150).
struct Unpacked {
    significand: u32,
    exponent: i32,
}

fn unpack(x: u32) -> Unpacked {
    let field = exponent_field(x);
    return Unpacked((x & 0x7fffffu) | (min(field, 1u) << 23u), i32(max(field, 1u)));
}

// With the significand's top bit at 23, for a subnormal too.
fn unpack_nonzero(x: u32) -> Unpacked {
    let plain = unpack(x);
    let shift = countLeadingZeros(plain.significand) - 8u;
    return Unpacked(plain.significand << shift, plain.exponent - i32(shift));
}

// Shifts right, and sets the lowest bit if a set bit was lost, which is all that rounding needs of them.
fn shift_sticky(x: u32, distance: u32) -> u32 {
    let shift = min(distance, 31u);
    return (x >> shift) | u32((x & ((1u << shift) - 1u)) != 0u);
}

fn shift_to_even(x: u32, distance: u32) -> u32 {
    return (x + (1u << (distance - 1u)) - 1u + ((x >> distance) & 1u)) >> distance;
}

// Rounds significand * 2^(exponent - 157), where 0 < significand < 2^31.
fn round_to_f32(sign: u32, exponent: i32, significand: u32) -> u32 {
    let shift = countLeadingZeros(significand) - 1u;
    let field = exponent - i32(shift);
    let aligned = shift_sticky(significand << shift, u32(max(1 - field, 0)));
    // The significand's top bit, and a carry out of it, add to the exponent field.
    let bits = (u32(clamp(field, 1, 255) - 1) << 23u) + shift_to_even(aligned, 7u);
    return sign | min(bits, INFINITY);
}

fn add_f32(a: u32, b: u32) -> u32 {
    if hardware_rounds_to_even && all(vec2(magnitude(a), magnitude(b)) - SAFE_LEAST < vec2(SAFE_LIMIT - SAFE_LEAST)) {
        let sum = bitcast<u32>(bitcast<f32>(a) + bitcast<f32>(b));
        return select(sum, 0u, sum == SIGN);
    }
    let is_a_larger = magnitude(a) >= magnitude(b);
    let large = select(b, a, is_a_larger);
    let small = select(a, b, is_a_larger);
    if magnitude(large) >= INFINITY {
        return select(large, NAN, (a ^ b) == SIGN);
    }
    let x = unpack(large);
    let y = unpack(small);
    let term = shift_sticky(y.significand << 6u, u32(x.exponent - y.exponent));
    let sum = (x.significand << 6u) + select(term, 0u - term, (a ^ b) >= SIGN);
    return select(round_to_f32(large & SIGN, x.exponent + 1, max(sum, 1u)), a & b & SIGN, sum == 0u);
}

// The 64-bit product, low word first.
fn multiply_wide(a: u32, b: u32) -> vec2<u32> {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let cross = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let other_cross = (a & 0xffffu) * (b >> 16u) + (cross & 0xffffu);
    return vec2(a * b, (a >> 16u) * (b >> 16u) + (cross >> 16u) + (other_cross >> 16u));
}

fn multiply_f32(a: u32, b: u32) -> u32 {
    let fields = vec2(exponent_field(a), exponent_field(b));
    if hardware_rounds_to_even && all(fields - 1u < vec2(254u)) && fields.x + fields.y - 128u < 252u {
        return bitcast<u32>(bitcast<f32>(a) * bitcast<f32>(b));
    }
    let sign = (a ^ b) & SIGN;
    let large = max(magnitude(a), magnitude(b));
    let small = min(magnitude(a), magnitude(b));
    if large >= INFINITY {
        return select(sign | large, NAN, small == 0u);
    }
    if small == 0u {
        return sign;
    }
    let x = unpack_nonzero(a);
    let y = unpack_nonzero(b);
    let product = multiply_wide(x.significand << 7u, y.significand << 8u);
    return round_to_f32(sign, x.exponent + y.exponent - 126, product.y | u32(product.x != 0u));
}

// Divides by a count from 1 to 2^15. The hardware's division is good to 2.5 ULP only.
fn divide_f32(a: u32, count: u32) -> u32 {
    let doublings = firstLeadingBit(count);
    if countOneBits(count) == 1u && exponent_field(a) > doublings && magnitude(a) < INFINITY {
        return a - (doublings << 23u);
    }
    if magnitude(a) == 0u || magnitude(a) >= INFINITY {
        return a;
    }
    let x = unpack_nonzero(a);
    let high = x.significand << 7u;
    let low = (high % count) << doublings;
    let quotient = ((high / count) << doublings) + low / count;
    return round_to_f32(a & SIGN, x.exponent - i32(doublings), quotient | u32(low % count != 0u));
}

// Integers that are ordered as the floats are, with -0 below +0.
fn order_f32(x: u32) -> u32 {
    return select(x | SIGN, ~x, x >= SIGN);
}

fn widen_f16(x: u32) -> u32 {
    let sign = (x & 0x8000u) << 16u;
    let rest = x & 0x7fffu;
    if rest >= 0x400u {
        return sign | ((rest << 13u) + (select(112u, 224u, rest >= 0x7c00u) << 23u));
    }
    return select(round_to_f32(sign, 133, max(rest, 1u)), sign, rest == 0u);
}

fn narrow_f16(x: u32) -> u32 {
    let sign = (x >> 16u) & 0x8000u;
    let field = exponent_field(x);
    if field > 112u {
        return select(sign | min(shift_to_even(magnitude(x) - (112u << 23u), 13u), 0x7c00u), 0x7e00u, is_nan(x));
    }
    return sign | shift_to_even(shift_sticky((x & 0x7fffffu) | 0x800000u, 113u - field), 13u);
}
