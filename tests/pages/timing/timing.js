// Times whatever rank 0 orders, with webccl or bare. See tests/benches/browser.rs.

import { join } from "./webccl/webccl.js";

const query = new URLSearchParams(location.search);
const device = await (await navigator.gpu.requestAdapter()).requestDevice();
const group = await join(location.href, { device, kernels: query.get("kernels") });
const socket = new WebSocket(`ws://127.0.0.1:${query.get("bare")}`);
socket.binaryType = "arraybuffer";
await new Promise((resolve) => socket.addEventListener("open", resolve));
const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;

const code = `
  @group(0) @binding(0) var<storage, read_write> own: array<vec4f>;
  @group(0) @binding(1) var<storage> theirs: array<vec4f>;
  @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { own[id.x] += theirs[id.x]; }`;
const pipeline = device.createComputePipeline({
  layout: "auto",
  compute: { module: device.createShaderModule({ code }) },
});

const buffers = [];
function gpuBuffer(size, usage = STORAGE | COPY_SRC | COPY_DST) {
  buffers.push(device.createBuffer({ size, usage }));
  return buffers.at(-1);
}

function receive(bytes) {
  return new Promise((resolve) => {
    socket.onmessage = ({ data }) => {
      bytes -= data.byteLength;
      if (bytes <= 0) resolve();
    };
  });
}

// Each makes a function that does the thing once.
const subjects = {
  echo({ bytes }) {
    const message = new Uint8Array(bytes);
    return () => {
      socket.send(message);
      return receive(bytes);
    };
  },

  // The server sends as many bytes meanwhile, and one more when it has got all of these.
  stream({ bytes, piece }) {
    const all = new Uint8Array(bytes).fill(1);
    return () => {
      socket.send(`${bytes} ${piece}`);
      for (let at = 0; at < bytes; at += piece) socket.send(all.subarray(at, at + piece));
      return receive(bytes + 1);
    };
  },

  array({ bytes }) {
    const values = new Float32Array(bytes / 4).fill(1);
    return () => group.allReduce(values);
  },

  buffer({ bytes }) {
    const buffer = gpuBuffer(bytes);
    device.queue.writeBuffer(buffer, 0, new Float32Array(bytes / 4).fill(1));
    return () => group.allReduce({ buffer, dtype: "f32" });
  },

  // Uploads one operand, adds it to the other, and reads the sum back.
  gpu({ bytes }) {
    const [own, theirs, readBack] = [gpuBuffer(bytes), gpuBuffer(bytes), gpuBuffer(bytes, MAP_READ | COPY_DST)];
    const [values, sums] = [new Float32Array(bytes / 4).fill(1), new Float32Array(bytes / 4)];
    const entries = [own, theirs].map((buffer, binding) => ({ binding, resource: { buffer } }));
    const binding = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    return async () => {
      device.queue.writeBuffer(theirs, 0, values);
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, binding);
      pass.dispatchWorkgroups(Math.ceil(bytes / 16 / 64));
      pass.end();
      encoder.copyBufferToBuffer(own, 0, readBack, 0, bytes);
      device.queue.submit([encoder.finish()]);
      await readBack.mapAsync(GPUMapMode.READ);
      sums.set(new Float32Array(readBack.getMappedRange()));
      readBack.unmap();
    };
  },

  hide: () => async () => {
    if (document.hidden) return;
    const hidden = new Promise((resolve) => document.addEventListener("visibilitychange", resolve));
    open("about:blank");
    await hidden;
  },
};

try {
  for (;;) {
    const text = new Uint8Array(128);
    await group.receive(text, 0);
    const order = JSON.parse(new TextDecoder().decode(text));
    const once = subjects[order.subject](order);
    await once();
    const start = performance.now();
    for (let left = order.times; left > 0; left--) await once();
    await group.send(Float64Array.of((performance.now() - start) / order.times), 0);
    for (const buffer of buffers.splice(0)) buffer.destroy();
  }
} catch (error) {
  group.abort(error);
}
