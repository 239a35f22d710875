import { patched } from "./globals";
import { WebGPUBackend } from "@tensorflow/tfjs-backend-webgpu";
import * as tf from "@tensorflow/tfjs-core";
import { join } from "webccl";
// @ts-expect-error The test copies it from the manual.
import { average } from "./sample.js";

async function main(url: string) {
  const worker = new Worker(new URL("worker.ts", import.meta.url), { type: "module" });
  const workersResult = new Promise((resolve) => worker.addEventListener("message", ({ data }) => resolve(data)));
  worker.postMessage(url);

  const device = await (await navigator.gpu.requestAdapter())?.requestDevice();
  if (!device) throw new Error("no WebGPU");
  const group = await join(url, { device, kernels: "device" });

  const { COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const buffer = device.createBuffer({ size: 16, usage: COPY_SRC | COPY_DST });
  device.queue.writeBuffer(buffer, 0, Float32Array.of(1, 2, 3, 4));
  const { reducedOn } = await group.allReduce({ buffer, dtype: "f32" });
  const copy = device.createBuffer({ size: 16, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, copy, 0, 16);
  device.queue.submit([encoder.finish()]);
  await copy.mapAsync(GPUMapMode.READ);

  await tf.setBackend("webgpu");
  tf.env().set("WEBGPU_CPU_FORWARD", false);
  const backend = tf.backend();
  if (!(backend instanceof WebGPUBackend)) throw new Error("TensorFlow.js does not use WebGPU");
  const mean: tf.Tensor = await average(tf, group, tf.square(tf.tensor1d([1, 2, 3, 4])));
  const half = await mean.data();
  await group.close();

  const own = [...new Float32Array(copy.getMappedRange())];
  return { patched: patched(), own, reducedOn, tensor: [...half], worker: await workersResult };
}

const results = await main(location.hash.slice(1)).catch(String);
document.body.append(Object.assign(document.createElement("output"), { textContent: JSON.stringify(results) }));
