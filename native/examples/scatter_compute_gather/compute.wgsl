// Multiplies the share by rank + 1, and sums x²/2 over it. The program declares `Real` and `FACTOR`.

@group(0) @binding(0) var<storage, read_write> share: array<Real>;
@group(0) @binding(1) var<storage, read_write> total: Real;

var<workgroup> sums: array<Real, 256>;

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) id: u32) {
    for (var index = id; index < arrayLength(&share); index += 256u) {
        share[index] *= Real(FACTOR);
        sums[id] += share[index] * share[index] / Real(2);
    }
    for (var half = 128u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if id < half {
            sums[id] += sums[id + half];
        }
    }
    if id == 0u {
        total = sums[0];
    }
}
