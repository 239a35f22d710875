// A rank that makes whatever calls rank 0 orders, and sends back its buffers. See tests/suite/browser.rs.

import { join } from "/webccl/webccl.js";

const GUARD = 0xa5;
const OFFSET = 3;

const device = await (await navigator.gpu.requestAdapter()).requestDevice();
const group = await join(location.href, { device, kernels: "device" });
const { COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;

async function receiveBytes() {
  const length = new Uint32Array(1);
  await group.receive(length, 0);
  const bytes = new Uint8Array(length[0]);
  await group.receive(bytes, 0);
  return bytes;
}

async function sendBytes(bytes) {
  await Promise.all([group.send(Uint32Array.of(bytes.length), 0), group.send(bytes, 0)]);
}

// Puts elements between guard bytes. `read` gives them back, once it has found the guards intact.
function place(bytes, { dtype, size, onGpu }) {
  const [start, end] = [OFFSET * size, OFFSET * size + bytes.length];
  const all = new Uint8Array((end + 8) & ~3).fill(GUARD);
  all.set(bytes, start);
  const buffer = onGpu && device.createBuffer({ size: all.length, usage: COPY_SRC | COPY_DST });
  if (buffer) device.queue.writeBuffer(buffer, 0, all);

  async function read() {
    if (buffer) {
      const readBack = device.createBuffer({ size: all.length, usage: MAP_READ | COPY_DST });
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(buffer, 0, readBack, 0, all.length);
      device.queue.submit([encoder.finish()]);
      await readBack.mapAsync(GPUMapMode.READ);
      all.set(new Uint8Array(readBack.getMappedRange()));
      readBack.destroy();
      buffer.destroy();
    }
    const guards = [...all.subarray(0, start), ...all.subarray(end)];
    if (guards.some((byte) => byte !== GUARD)) throw new Error("bytes beside the range changed");
    return all.subarray(start, end);
  }
  const slice = buffer ? { buffer, offset: OFFSET, count: bytes.length / size } : { buffer: all.subarray(start, end) };
  return { slice: { ...slice, dtype }, read };
}

async function obey(order) {
  const { op, root, options } = order;
  const placed = [place(await receiveBytes(), order)];
  if (!order.inPlace) placed.push(place(await receiveBytes(), order));
  const buffers = order.inPlace ? placed[0].slice : { input: placed[0].slice, output: placed[1].slice };
  const stats = await {
    "all-reduce": () => group.allReduce(buffers, op, options),
    reduce: () => group.reduce(buffers, op, root, options),
    "reduce-scatter": () => group.reduceScatter(buffers, op, options),
    broadcast: () => group.broadcast(buffers, root, options),
    "all-gather": () => group.allGather(buffers, options),
    gather: () => group.gather(buffers, root, options),
    scatter: () => group.scatter(buffers, root, options),
    "all-to-all": () => group.allToAll(buffers, options),
    barrier: () => group.barrier(),
  }[order.collective]();
  await sendBytes(new TextEncoder().encode(stats.reducedOn));
  for (const { read } of placed) await sendBytes(await read());
}

async function tour() {
  const reversed = await group.split(0, 0);
  await reversed.allReduce([new Int32Array(3).fill(10), new Int32Array(70_000).fill(20)]);
  const { slice } = place(new Uint8Array(Uint32Array.of(5, 5).buffer), { dtype: "u32", size: 4, onGpu: true });
  await group.allReduce(slice, { name: "larger", wgsl: "fn combine(a: u32, b: u32) -> u32 { return max(a, b); }" });

  const values = new Float32Array(3);
  const mistakes = [
    group.allReduce(values, "mean"),
    group.allReduce("values"),
    group.allReduce(values, "sum", { output: values }),
    group.allReduce({ buffer: values, dtype: "f16" }),
    group.allReduce({ input: values.subarray(0, 2), output: values.subarray(1) }),
  ];
  const refusals = await Promise.all(mistakes.map((mistake) => mistake.catch(String)));
  await sendBytes(new TextEncoder().encode(refusals.join("\n")));
  await group.allReduce(values);
}

try {
  for (;;) {
    const order = JSON.parse(new TextDecoder().decode(await receiveBytes()));
    await (order.tour ? tour() : obey(order));
  }
} catch (error) {
  group.abort(error);
}
