// One element's way from its buffer into an accumulator and back. A value is two words, low first;
// types of up to 32 bits use the first. The twin of the host's `numbers.rs`.

const UNSIGNED = 0u;
const SIGNED = 1u;
const BOOL = 2u;
const F32 = 3u;
const F16 = 4u;
const BF16 = 5u;

const SUM = 0u;
const PROD = 1u;
const MIN = 2u;
const MAX = 3u;
const AVG = 4u;
const AND = 5u;
const OR = 6u;
const XOR = 7u;
const SCALED_SUM = 8u;
const CUSTOM = 9u;

override KIND: u32 = 0u;
override OP: u32 = 0u;
// Bytes in an element, and in an element of a partial result.
override RAW_SIZE: u32 = 4u;
override PARTIAL_SIZE: u32 = 4u;

fn widen(bits: vec2<u32>, is_partial: bool) -> vec2<u32> {
    if KIND == SIGNED && RAW_SIZE < 4u {
        let spare = (32u - 8u * RAW_SIZE) & 31u;
        return vec2(u32(i32(bits.x << spare) >> spare), 0u);
    }
    if KIND == BOOL {
        return vec2(min(bits.x, 1u), 0u);
    }
    if KIND == F16 && !is_partial {
        return vec2(widen_f16(bits.x), 0u);
    }
    if KIND == BF16 && !is_partial {
        return vec2(bits.x << 16u, 0u);
    }
    return bits;
}

fn is_less(a: vec2<u32>, b: vec2<u32>) -> bool {
    let flip = select(0u, SIGN, KIND == SIGNED);
    if KIND >= F32 {
        return order_f32(a.x) < order_f32(b.x);
    }
    if RAW_SIZE < 8u {
        return (a.x ^ flip) < (b.x ^ flip);
    }
    return (a.y ^ flip) < (b.y ^ flip) || (a.y == b.y && a.x < b.x);
}

fn combine_values(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    if OP == CUSTOM {
        return combine_custom(a, b);
    }
    if OP == MIN || OP == MAX {
        let chosen = select(a, b, is_less(b, a) == (OP == MIN));
        return select(chosen, vec2(NAN, 0u), KIND >= F32 && (is_nan(a.x) || is_nan(b.x)));
    }
    if KIND >= F32 && OP == PROD {
        return vec2(multiply_f32(a.x, b.x), 0u);
    }
    if KIND >= F32 {
        return vec2(add_f32(a.x, b.x), 0u);
    }
    if OP == PROD {
        return multiply_wide(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
    }
    if OP == AND {
        return a & b;
    }
    if OP == OR {
        return a | b;
    }
    if OP == XOR {
        return a ^ b;
    }
    return a + b + vec2(0u, u32(a.x + b.x < a.x));
}

// What is done once to a complete float accumulator.
fn conclude(total: u32, contributions: u32, factor: u32) -> u32 {
    var x = total;
    if OP == AVG {
        x = divide_f32(x, contributions);
    } else if OP == SCALED_SUM {
        x = multiply_f32(x, factor);
    }
    return select(x, NAN, is_nan(x));
}

// `is_packed` narrows a float for the wire instead of the buffer. Int8 needs its whole block, so stays f32.
fn finish(value: vec2<u32>, contributions: u32, factor: u32, is_packed: bool) -> vec2<u32> {
    if KIND == BOOL {
        return vec2(min(value.x, 1u), 0u);
    }
    if KIND < F32 {
        return value;
    }
    var x = conclude(value.x, contributions, factor);
    if KIND == F16 && !is_packed {
        x = narrow_f16(x);
    } else if select(KIND == BF16, WIRE == AS_BF16, is_packed) {
        x = shift_to_even(x, 16u);
    }
    return vec2(x, 0u);
}
