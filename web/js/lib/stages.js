// The WebGPU calls behind webccl's staging ring, on the page's own device. What they copy and run is
// decided in Rust.

import { pause } from "./bindings.js";

/** @typedef {GPUBuffer | "work" | "download"} Place */
/** @typedef {[Place, number, Place, number, number]} Copy */

/** @type {GPUErrorFilter[]} */
const FILTERS = ["internal", "out-of-memory", "validation"];
const IS_FIREFOX = /Firefox/.test(globalThis.navigator?.userAgent);

export class Stages {
  #device;
  #layout;
  #stages;
  /**
   * Errors of the calls since the last batch, which fail the next.
   * @type {Promise<GPUError | null>[]}
   */
  #errors = [];
  #running = 0;
  #isProdding = false;

  /**
   * @param {GPUDevice} device
   * @param {number} count
   * @param {number} workBytes
   * @param {number} downloadBytes
   */
  constructor(device, count, workBytes, downloadBytes) {
    const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const layout = device.createBindGroupLayout({
      entries: [{ binding: 0, visibility: GPUShaderStage.COMPUTE, buffer: { type: "storage" } }],
    });
    this.#device = device;
    this.isEmulated = device.adapterInfo?.isFallbackAdapter === true;
    this.#layout = device.createPipelineLayout({ bindGroupLayouts: [layout] });
    this.#stages = this.#guarded(() =>
      Array.from({ length: count }, () => {
        const work = device.createBuffer({ size: workBytes, usage: STORAGE | COPY_SRC | COPY_DST });
        const download = device.createBuffer({ size: downloadBytes, usage: MAP_READ | COPY_DST });
        const binding = device.createBindGroup({ layout, entries: [{ binding: 0, resource: { buffer: work } }] });
        return { work, download, binding };
      }),
    );
  }

  /**
   * @template T
   * @param {() => T} work
   * @returns {T}
   */
  #guarded(work) {
    for (const filter of FILTERS) this.#device.pushErrorScope(filter);
    try {
      return work();
    } finally {
      this.#errors.push(...FILTERS.map(() => this.#device.popErrorScope()));
    }
  }

  /**
   * @param {number} stage
   * @param {number} offset
   * @param {Uint8Array<ArrayBuffer>} bytes
   */
  upload(stage, offset, bytes) {
    this.#device.queue.writeBuffer(this.#stages[stage].work, offset, bytes);
  }

  /**
   * @param {string} code
   * @param {Record<string, number>} constants
   * @returns {GPUComputePipeline}
   */
  compile(code, constants) {
    return this.#guarded(() => {
      const module = this.#device.createShaderModule({ code });
      return this.#device.createComputePipeline({
        layout: this.#layout,
        compute: { module, entryPoint: "main", constants },
      });
    });
  }

  /**
   * @param {number} index
   * @param {Copy[]} before
   * @param {GPUComputePipeline | undefined} pipeline
   * @param {number} workgroups
   * @param {Copy[]} after
   * @param {number} downloaded
   * @returns {Promise<Uint8Array>} the download buffer's bytes
   */
  async submit(index, before, pipeline, workgroups, after, downloaded) {
    const stage = this.#stages[index];
    this.#guarded(() => {
      const encoder = this.#device.createCommandEncoder();
      const buffer = (/** @type {Place} */ place) => (typeof place === "string" ? stage[place] : place);
      const copy = (/** @type {Copy} */ [from, source, to, target, length]) =>
        encoder.copyBufferToBuffer(buffer(from), source, buffer(to), target, length);
      before.forEach(copy);
      if (pipeline) {
        const pass = encoder.beginComputePass();
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, stage.binding);
        pass.dispatchWorkgroups(workgroups);
        pass.end();
      }
      after.forEach(copy);
      this.#device.queue.submit([encoder.finish()]);
    });
    const mapped = stage.download.mapAsync(GPUMapMode.READ, 0, downloaded);
    this.#running++;
    this.#prod();
    const ended = Promise.all([Promise.all(this.#errors.splice(0)), mapped]);
    const [errors] = await ended.finally(() => this.#running--);
    const error = errors.find(Boolean);
    if (error) throw error;
    return new Uint8Array(stage.download.getMappedRange(0, downloaded));
  }

  /** Firefox looks for finished work only every 100 ms, or when something is submitted. */
  async #prod() {
    if (this.#isProdding || !IS_FIREFOX) return;
    this.#isProdding = true;
    for (await pause(); this.#running > 0; await pause()) this.#device.queue.submit([]);
    this.#isProdding = false;
  }

  /** @param {number} stage */
  release(stage) {
    this.#stages[stage].download.unmap();
  }

  destroy() {
    for (const { work, download } of this.#stages) {
      work.destroy();
      download.destroy();
    }
  }
}
