// The puppet in a tab. Words in the address's query take things away from it.

import { obey } from "./puppet.js";
import * as webccl from "./webccl/webccl.js";

const query = new URLSearchParams(location.search);
if (query.has("no-workers")) {
  const policy = { httpEquiv: "Content-Security-Policy", content: "worker-src 'none'" };
  document.head.append(Object.assign(document.createElement("meta"), policy));
}
if (query.has("no-timers")) globalThis.setTimeout = globalThis.setInterval = () => 0;

if (query.has("elastic")) {
  // Adds what it was told on arrival to three sums, and leaves.
  const elastic = await webccl.joinElastic(location.href, { name: "visitor" });
  const state = [new Int32Array(1), new Int32Array(70_000)];
  for (let step = 0; step < 3; step++) {
    await elastic.sync(state);
    const sums = Int32Array.of(state[0][0] + state[1][69_999], elastic.steps);
    const { contributors } = await elastic.allReduce(sums, "sum");
    if (contributors.at(-1).name !== "visitor" || contributors.length !== elastic.size) elastic.group.abort("who?");
  }
  await elastic.close();
} else if (query.has("source")) {
  // Founds a group with a state of several types, one part of it on the GPU.
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const buffer = device.createBuffer({ size: 40_000, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
  const counting = Uint32Array.from({ length: 10_000 }, (_, index) => index);
  device.queue.writeBuffer(buffer, 0, counting);
  const elastic = await webccl.joinElastic(location.href, { device, source: true, steps: 2 ** 40 });
  await elastic.sync([Float32Array.of(1.5), { buffer, dtype: "u32" }, [BigInt64Array.of(-7n), counting]]);
  await elastic.close();
} else {
  await obey(webccl, location.href, /Firefox/.test(navigator.userAgent) ? "Firefox" : "Chromium");
}
