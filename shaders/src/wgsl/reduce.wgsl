// Runs all jobs of one batch. Sources, results and this table share one buffer; addresses are in bytes
// unless they are called words.
//
//   word 0    the rounding probes: four each of a, b, a + b, c, d, c * d
//   word 32   for each workgroup: the word of its job's record, and the first word of the result
//             that it makes, counted from the start of that result
//   a record  mode, elements, the result's address, contributions, factor, the number of sources,
//             and for each source its address * 2, plus 1 if it is a partial result

@group(0) @binding(0) var<storage, read_write> work: array<u32>;

const COPY = 0u;
const FINISH = 2u;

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
    if PARTIAL_SIZE != RAW_SIZE && (source & 1u) == 1u {
        return widen(load(source / 2u + index * PARTIAL_SIZE, PARTIAL_SIZE), true);
    }
    return widen(load(source / 2u + index * RAW_SIZE, RAW_SIZE), false);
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
    if job.mode == FINISH || (KIND > F32 && PARTIAL_SIZE == RAW_SIZE) {
        return finish(value, job.contributions, job.factor);
    }
    return value;
}

// Makes one word of a result whose elements are narrower than that, so that no two invocations write
// one word. Bytes before and after the result stay as they are.
fn make_packed_word(job: Job, size: u32, word: u32) {
    let at = job.result / 4u + word;
    var bits = work[at];
    for (var byte = 0u; byte < 4u; byte += size) {
        // Before the result, this wraps around to a large index.
        let index = (4u * at + byte - job.result) / size;
        if index < job.count {
            var value: u32;
            if job.mode == COPY {
                value = load(job.leading.x / 2u + index, 1u).x;
            } else {
                value = reduce(job, index).x;
            }
            bits = (bits & ~(low_bytes(size) << (8u * byte))) | ((value & low_bytes(size)) << (8u * byte));
        }
    }
    work[at] = bits;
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
    let size = select(select(PARTIAL_SIZE, RAW_SIZE, job.mode == FINISH), 1u, job.mode == COPY);
    let end = min(first + WORKGROUP_WORDS, (job.result % 4u + job.count * size + 3u) / 4u);

    if size < 4u {
        for (var word = first + invocation; word < end; word += INVOCATIONS) {
            make_packed_word(job, size, word);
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
