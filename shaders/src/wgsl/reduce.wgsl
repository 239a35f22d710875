// Runs all jobs of one batch. Sources, results and this table share one buffer; addresses are in bytes
// unless they are called words.
//
//   word 0    for each workgroup: the word of its job's record, then the first word of the result that
//             it makes and the one after its last, counted from the start of that result
//   a record  the result's encoding or COPY, elements, the result's address, contributions, factor,
//             the number of sources, and for each source its address * 4 plus its encoding

@group(0) @binding(0) var<storage, read_write> work: array<u32>;

const RAW = 0u;
const PARTIAL = 1u;
const PACKED = 2u;
const COPY = 3u;

const INVOCATIONS = 64u;

struct Job {
    mode: u32,
    count: u32,
    result: u32,
    contributions: u32,
    factor: u32,
    // The words from the first source to after the last.
    sources: vec2<u32>,
    // The first two of them, which most jobs end with, so that no element has to read them again.
    leading: vec2<u32>,
}

fn low_bytes(size: u32) -> u32 {
    return 0xffffffffu >> ((32u - 8u * size) & 31u);
}

fn load(address: u32, size: u32) -> vec2<u32> {
    let word = work[address / 4u];
    if size == 8u {
        return vec2(word, work[address / 4u + 1u]);
    }
    if size == 4u {
        return vec2(word, 0u);
    }
    return vec2((word >> (8u * (address % 4u))) & low_bytes(size), 0u);
}

fn source_value(source: u32, index: u32) -> vec2<u32> {
    let address = source / 4u;
    if WIRE == AS_BF16 && source % 4u == PACKED {
        return vec2(load(address + 2u * index, 2u).x << 16u, 0u);
    }
    if WIRE == AS_INT8 && source % 4u == PACKED {
        let block = address + index / BLOCK * 4u * BLOCK_WORDS;
        return vec2(unpack_int8(load(block + 4u + index % BLOCK, 1u).x, work[block / 4u]), 0u);
    }
    if PARTIAL_SIZE != RAW_SIZE && source % 4u == PARTIAL {
        return widen(load(address + index * PARTIAL_SIZE, PARTIAL_SIZE), true);
    }
    return widen(load(address + index * RAW_SIZE, RAW_SIZE), false);
}

fn reduce(job: Job, index: u32) -> vec2<u32> {
    var value = source_value(job.leading.x, index);
    var source = job.leading.y;
    var word = job.sources.x + 1u;
    // Tested at the end, since an emulated adapter runs the whole body once more after a test at the start.
    if word < job.sources.y {
        loop {
            value = combine_values(value, source_value(source, index));
            word++;
            if word < job.sources.y {
                source = work[word];
            }
            continuing {
                break if word == job.sources.y;
            }
        }
    }
    // Halves that were only compared go back to their own width, even as a partial result.
    if job.mode != PARTIAL || (KIND > F32 && PARTIAL_SIZE == RAW_SIZE) {
        return finish(value, job.contributions, job.factor, WIRE != EXACT && job.mode == PACKED);
    }
    return value;
}

// Makes one word of a result whose elements are narrower than that, so that no two invocations write
// one word. Bytes before and after the result stay as they are.
fn make_narrow_word(job: Job, size: u32, word: u32) {
    let at = job.result / 4u + word;
    var bits = work[at];
    for (var byte = 0u; byte < 4u; byte += size) {
        // Before the result, this wraps around to a large index.
        let index = (4u * at + byte - job.result) / size;
        if index < job.count {
            var value: u32;
            if job.mode == COPY {
                value = load(job.leading.x / 4u + index, 1u).x;
            } else {
                value = reduce(job, index).x;
            }
            bits = (bits & ~(low_bytes(size) << (8u * byte))) | ((value & low_bytes(size)) << (8u * byte));
        }
    }
    work[at] = bits;
}

// One invocation makes a whole block, since its scale depends on all of it.
fn make_int8_block(job: Job, block: u32) {
    let count = min(job.count - block * BLOCK, BLOCK);
    var values: array<u32, BLOCK>;
    var largest = 0u;
    for (var index = 0u; index < count; index++) {
        let value = reduce(job, block * BLOCK + index).x;
        values[index] = value;
        largest = max(largest, select(0u, magnitude(value), magnitude(value) < INFINITY));
    }
    let at = job.result / 4u + block * BLOCK_WORDS;
    let scale = int8_scale(largest);
    let inverse = invert_scale(scale);
    work[at] = scale;
    for (var index = 0u; index < count; index += 4u) {
        work[at + 1u + index / 4u] = pack_int8(values[index], inverse)
            | (pack_int8(values[index + 1u], inverse) << 8u)
            | (pack_int8(values[index + 2u], inverse) << 16u)
            | (pack_int8(values[index + 3u], inverse) << 24u);
    }
}

// Four elements, a workgroup's width apart, so that each load is coalesced and all are in flight at once.
fn load_four(source: u32, index: u32) -> vec4<u32> {
    let at = source / 16u + index;
    return vec4(work[at], work[at + INVOCATIONS], work[at + 2u * INVOCATIONS], work[at + 3u * INVOCATIONS]);
}

// Adds two f32 sources from `start` on with no branch on their values, and returns the first element that
// is left to do. That is `start` again if the hardware met a value that it cannot be trusted with.
fn add_in_hardware(job: Job, start: u32, end: u32) -> u32 {
    // Less 1, so that zeros, which are safe, wrap around to the top.
    var least = vec4(0xffffffffu);
    var greatest = vec4(0u);
    var index = start;
    loop {
        let a = load_four(job.leading.x, index);
        let b = load_four(job.leading.y, index);
        least = min(least, min((a & vec4(~SIGN)) - 1u, (b & vec4(~SIGN)) - 1u));
        greatest = max(greatest, max(a & vec4(~SIGN), b & vec4(~SIGN)));
        var sums = bitcast<vec4<u32>>(bitcast<vec4<f32>>(a) + bitcast<vec4<f32>>(b));
        sums = select(sums, a & b & vec4(SIGN), (sums & vec4(~SIGN)) == vec4(0u));
        if OP != SUM && job.mode == RAW {
            sums = vec4(
                conclude(sums.x, job.contributions, job.factor),
                conclude(sums.y, job.contributions, job.factor),
                conclude(sums.z, job.contributions, job.factor),
                conclude(sums.w, job.contributions, job.factor),
            );
        }
        let at = job.result / 4u + index;
        work[at] = sums.x;
        work[at + INVOCATIONS] = sums.y;
        work[at + 2u * INVOCATIONS] = sums.z;
        work[at + 3u * INVOCATIONS] = sums.w;
        index += 4u * INVOCATIONS;
        continuing {
            break if index + 3u * INVOCATIONS >= end;
        }
    }
    return select(start, index, all(least >= vec4(SAFE_LEAST - 1u)) && all(greatest < vec4(SAFE_LIMIT)));
}

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let record = work[3u * group.x];
    let first = work[3u * group.x + 1u];
    let end = work[3u * group.x + 2u];
    if KIND >= F32 {
        probe_rounding(record >> 31u);
    }
    let sources = vec2(record + 6u, record + 6u + work[record + 5u]);
    let leading = vec2(work[sources.x], work[sources.x + 1u]);
    let job = Job(
        work[record], work[record + 1u], work[record + 2u], work[record + 3u], work[record + 4u], sources, leading,
    );
    if WIRE == AS_INT8 && job.mode == PACKED {
        let block = first / BLOCK_WORDS + invocation;
        if block * BLOCK < job.count {
            make_int8_block(job, block);
        }
        return;
    }
    let size = select(select(RAW_SIZE, PARTIAL_SIZE, job.mode == PARTIAL), select(2u, 1u, job.mode == COPY), job.mode >= PACKED);
    if size < 4u {
        for (var word = first + invocation; word < end; word += INVOCATIONS) {
            make_narrow_word(job, size, word);
        }
        return;
    }
    let words = max(PARTIAL_SIZE / 4u, 1u);
    var index = first / words + invocation;
    if KIND == F32 && WIRE == EXACT && (OP == SUM || OP == AVG || OP == SCALED_SUM) {
        if hardware_rounds_to_even && sources.y - sources.x == 2u && index + 3u * INVOCATIONS < end {
            index = add_in_hardware(job, index, end);
        }
    }
    for (; index < end / words; index += INVOCATIONS) {
        let value = reduce(job, index);
        work[job.result / 4u + index * words] = value.x;
        if words == 2u {
            work[job.result / 4u + index * words + 1u] = value.y;
        }
    }
}
