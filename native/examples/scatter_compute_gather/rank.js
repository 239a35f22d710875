// A tab's part in main.rs. Tabs get the last ranks, so this is never the root.

import { join } from "webccl";

const COUNT = 500_000;
const ROOT = 0;

async function main() {
  const device = await (await navigator.gpu?.requestAdapter())?.requestDevice();
  if (!device) throw new Error("this example needs WebGPU");
  const group = await join(location.href, { device });
  await group.allReduce({ buffer: Uint8Array.of(0), dtype: "bool" }, "and"); // no browser has f64

  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  const count = Math.floor(COUNT / group.size) + Number(group.rank < COUNT % group.size);
  const [share, sum] = [count, 1].map((length) => ({
    buffer: device.createBuffer({ size: 4 * length, usage: STORAGE | COPY_SRC | COPY_DST }),
    dtype: /** @type {const} */ ("f32"),
  }));
  const unused = new Float32Array();

  await group.scatter({ input: unused, output: share }, ROOT);

  const code = `alias Real = f32; const FACTOR = ${group.rank + 1};${await (await fetch("compute.wgsl")).text()}`;
  const pipeline = device.createComputePipeline({
    layout: "auto",
    compute: { module: device.createShaderModule({ code }) },
  });
  const entries = [share, sum].map(({ buffer }, binding) => ({ binding, resource: { buffer } }));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(1);
  pass.end();
  device.queue.submit([encoder.finish()]);

  await group.reduce(sum, "sum", ROOT);
  await group.gather({ input: share, output: unused }, ROOT);
  await group.close();
  return `Rank ${group.rank} of ${group.size} has done its share.`;
}

document.body.textContent = await main().catch(String);
