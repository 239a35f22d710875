// A rank that does whatever rank 0 orders, in any runtime. See tests/src/puppet.rs.

const GUARD = 0xa5;
const OFFSET = 3;

let group;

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

const sendText = (text) => sendBytes(new TextEncoder().encode(text));

// Puts elements between guard bytes. `read` gives them back, once it has found the guards intact.
function place(bytes, { dtype, size, onGpu }) {
  const [start, end] = [OFFSET * size, OFFSET * size + bytes.length];
  const all = new Uint8Array((end + 8) & ~3).fill(GUARD);
  all.set(bytes, start);
  const { device } = group;
  const { COPY_SRC, COPY_DST, MAP_READ } = globalThis.GPUBufferUsage ?? {};
  const buffer = onGpu && device?.createBuffer({ size: all.length, usage: COPY_SRC | COPY_DST });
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

function begin(group, buffers, { collective, op, root, options }) {
  return {
    "all-reduce": () => group.allReduce(buffers, op, options),
    reduce: () => group.reduce(buffers, op, root, options),
    "reduce-scatter": () => group.reduceScatter(buffers, op, options),
    broadcast: () => group.broadcast(buffers, root, options),
    "all-gather": () => group.allGather(buffers, options),
    gather: () => group.gather(buffers, root, options),
    scatter: () => group.scatter(buffers, root, options),
    "all-to-all": () => group.allToAll(buffers, options),
    send: () => group.send(buffers, root),
    receive: () => group.receive(buffers, root),
    barrier: () => group.barrier(),
  }[collective]();
}

async function call(order) {
  const placed = [place(await receiveBytes(), order)];
  if (!order.inPlace) placed.push(place(await receiveBytes(), order));
  const buffers = order.inPlace ? placed[0].slice : { input: placed[0].slice, output: placed[1].slice };
  const stats = await begin(group, buffers, order);
  await sendText(stats.reducedOn);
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
    group.allReduce(values, "sum", { deadline: "soon" }),
    group.allReduce({ input: values.subarray(0, 2), output: values.subarray(1) }),
  ];
  const refusals = await Promise.all(mistakes.map((mistake) => mistake.catch(String)));
  await sendText(refusals.join("\n"));
  await group.allReduce(values);
}

// Begins one rank's calls of a program from tests/src/aliasing.rs, mostly without awaiting them.
async function program({ calls, onGpu }) {
  const arenas = [];
  for (const isOnGpu of onGpu) arenas.push(place(await receiveBytes(), { dtype: "u32", size: 4, onGpu: isOnGpu }));
  const groups = [group, await group.split(0, -group.rank), await group.split(group.rank % 2)];
  const buffer = ({ arena, runs }) => {
    const { slice } = arenas[arena];
    const part = ([start, count]) =>
      onGpu[arena]
        ? { ...slice, offset: slice.offset + start, count }
        : new Uint32Array(slice.buffer.buffer, slice.buffer.byteOffset + 4 * start, count);
    return runs.length > 1 ? runs.map(part) : part(runs[0]);
  };
  const pending = [];
  for (const { group, collective, root, input, output, isAwaited } of calls) {
    const buffers = output ? { input: buffer(input), output: buffer(output) } : buffer(input);
    pending.push(begin(groups[group], buffers, { collective, op: "sum", root }));
    if (isAwaited) await pending.at(-1);
  }
  await Promise.all(pending);
  for (const { read } of arenas) await sendBytes(await read());
}

const acts = {
  call,
  program,
  tour,
  describe: () => sendText(group.adapter),

  async passOn() {
    const message = new Float64Array(2);
    const { source } = await group.receive(message, null, 7);
    await group.send(Float64Array.of(message[0] + group.rank, source), (group.rank + 1) % group.size, 7);
  },

  block({ milliseconds }) {
    for (const start = Date.now(); Date.now() - start < milliseconds; );
    return group.barrier();
  },

  closeTab: () => close(),

  loseDevice() {
    const { slice } = place(new Uint8Array(4000), { dtype: "f32", size: 4, onGpu: true });
    const result = group.allReduce(slice);
    group.device.destroy();
    return result;
  },

  abort() {
    const controller = new AbortController();
    const result = group.barrier({ signal: controller.signal });
    controller.abort(new RangeError("enough"));
    return result;
  },

  hurry: () => group.barrier({ deadline: 500 }),
};

// After a failure it recovers, and tells rank 0 what it caught.
export async function obey({ join, WebcclError }, url, name) {
  const device = await (await navigator.gpu?.requestAdapter())?.requestDevice();
  group = await join(url, { device, name, kernels: "device" });
  for (;;) {
    try {
      const order = JSON.parse(new TextDecoder().decode(await receiveBytes()));
      if (order.act === "end") break;
      await acts[order.act](order);
    } catch (error) {
      group.abort(error);
      const recovered = await group.recover();
      group = recovered.group;
      const { kind, rank } = error instanceof WebcclError ? error : {};
      await sendText(JSON.stringify({ kind, rank, text: String(error), ranks: recovered.ranks }));
    }
  }
  await group.close();
}
