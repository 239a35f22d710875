// This tab's part in `webccl demo`. It makes the same calls as the native ranks in the CLI's demo.rs.

import { join } from "/webccl/webccl.js";

const COUNT = 1_000_003;
const REPORT_FIELDS = 4;

const status = /** @type {HTMLElement} */ (document.querySelector("#status"));
const table = /** @type {HTMLTableElement} */ (document.querySelector("table"));

/** @type {(rank: number, index: number) => number} */
function input(rank, index) {
  const mixed = Math.imul(index ^ Math.imul(rank + 1, 0x9e3779b9), 0x85ebca6b);
  return Math.fround(Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35)) / 2 ** 31;
}

/** @type {(size: number, sum: number, index: number) => boolean} */
function isRight(size, sum, index) {
  let exact = 0;
  for (let rank = 0; rank < size; rank++) exact += input(rank, index);
  return Math.abs(sum - exact) <= size * size * 2 ** -24;
}

/**
 * Sums the values in a GPU buffer, or without WebGPU, where they are.
 * @param {import("/webccl/webccl.js").Group} group
 * @param {Float32Array<ArrayBuffer>} values
 * @param {string} algorithm
 */
async function sum(group, values, algorithm) {
  const { device } = group;
  if (!device) return group.allReduce(values, "sum", { algorithm });
  const { COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const buffer = device.createBuffer({ size: values.byteLength, usage: COPY_SRC | COPY_DST });
  device.queue.writeBuffer(buffer, 0, values);
  const stats = await group.allReduce({ buffer, dtype: "f32" }, "sum", { algorithm });

  const readBack = device.createBuffer({ size: buffer.size, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, readBack, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await readBack.mapAsync(GPUMapMode.READ);
  values.set(new Float32Array(readBack.getMappedRange()));
  buffer.destroy();
  readBack.destroy();
  return stats;
}

async function main() {
  const device = await (await navigator.gpu?.requestAdapter())?.requestDevice();
  status.textContent = `${device ? "WebGPU is ready" : "No WebGPU here, so the CPU will do"}. Waiting for the other ranks…`;
  const group = await join(location.href, { device, kernels: "device" });
  status.textContent = `This tab is rank ${group.rank} of ${group.size}. Summing…`;

  let allAgree = true;
  for (const algorithm of group.algorithm ? [group.algorithm] : ["ring", "double-tree"]) {
    const values = Float32Array.from({ length: COUNT }, (_, index) => input(group.rank, index));
    const stats = await sum(group, values, algorithm);
    const wrong = values.reduce((count, value, index) => count + Number(!isRight(group.size, value, index)), 0);
    const hash = new Uint32Array(values.buffer).reduce((hash, word) => Math.imul(hash ^ word, 0x01000193), 0x811c9dc5);

    const reports = new Uint32Array(group.size * REPORT_FIELDS);
    await group.allGather({
      input: Uint32Array.of(1, Number(stats.reducedOn === "device"), wrong, hash),
      output: reports,
    });
    for (let rank = 0; rank < group.size; rank++) {
      const [isTab, onDevice, theirWrong, theirHash] = reports.subarray(rank * REPORT_FIELDS);
      const hex = theirHash.toString(16).padStart(8, "0");
      const row = table.tBodies[0].insertRow();
      for (const cell of [algorithm, rank, isTab ? "a tab" : "native", onDevice ? "device" : "host", theirWrong, hex]) {
        row.insertCell().textContent = String(cell);
      }
      allAgree &&= theirWrong === 0 && theirHash === hash >>> 0;
    }
    table.hidden = false;
  }
  await group.close();
  const verdict = allAgree ? "All ranks hold the same, right bits." : "The ranks' results are wrong or differ.";
  status.textContent = `This tab was rank ${group.rank} of ${group.size}. ${verdict}`;
}

main().catch((/** @type {Error} */ error) => {
  status.textContent = `Failed: ${error.message}`;
});
