// Runs all jobs of one batch. Sources, results and this table share one buffer; addresses are in bytes
// unless they are called words.
//
//   word 0    the rounding probes: four each of a, b, a + b, c, d, c * d
//   word 32   for each workgroup: the word of its job's record, and the first word of the result
//             that it makes, counted from the start of that result
//   a record  the result's encoding or COPY, elements, the result's address, contributions, factor,
//             the number of sources, and for each source its address * 4 plus its encoding

@group(0) @binding(0) var<storage, read_write> work: array<u32>;

const RAW = 0u;
const PARTIAL = 1u;
const PACKED = 2u;
const COPY = 3u;

const INVOCATIONS = 64u;
const WORKGROUP_WORDS = 2048u;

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

fn probe(row: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(work[4u * row], work[4u * row + 1u], work[4u * row + 2u], work[4u * row + 3u]));
}

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    if KIND >= F32 {
        hardware_rounds_to_even = all(probe(0u) + probe(1u) == probe(2u)) && all(probe(3u) * probe(4u) == probe(5u));
    }
    let record = work[32u + 2u * group.x];
    let first = work[33u + 2u * group.x];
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
    let end = min(first + WORKGROUP_WORDS, (job.result % 4u + job.count * size + 3u) / 4u);

    if size < 4u {
        for (var word = first + invocation; word < end; word += INVOCATIONS) {
            make_narrow_word(job, size, word);
        }
        return;
    }
    let words = max(PARTIAL_SIZE / 4u, 1u);
    for (var index = first / words + invocation; index < end / words; index += INVOCATIONS) {
        let value = reduce(job, index);
        work[job.result / 4u + index * words] = value.x;
        if words == 2u {
            work[job.result / 4u + index * words + 1u] = value.y;
        }
    }
}
