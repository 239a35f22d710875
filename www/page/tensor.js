// Bytes that are filled and checked on the host, and that calls use on the GPU where there is one.

export class Tensor {
  #device;
  #buffer;

  /**
   * @param {GPUDevice | undefined} device
   * @param {import("webccl").DType} dtype
   * @param {number} count
   * @param {number} elementBytes
   */
  constructor(device, dtype, count, elementBytes) {
    const length = count * elementBytes;
    /** The host's copy. */
    this.bytes = new Uint8Array(new ArrayBuffer(Math.ceil(length / 4) * 4), 0, length);
    this.#device = device;
    this.#buffer = device?.createBuffer({
      size: this.bytes.buffer.byteLength,
      usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST,
    });
    /** What a call takes. */
    this.slice = this.#buffer ? { buffer: this.#buffer, dtype, count } : { buffer: this.bytes, dtype };
  }

  upload() {
    if (this.#buffer) this.#device?.queue.writeBuffer(this.#buffer, 0, this.bytes.buffer);
  }

  async download() {
    const [device, buffer] = [this.#device, this.#buffer];
    if (!device || !buffer) return;
    const copy = device.createBuffer({ size: buffer.size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size);
    device.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    this.bytes.set(new Uint8Array(copy.getMappedRange(), 0, this.bytes.length));
    copy.destroy();
  }

  destroy() {
    this.#buffer?.destroy();
  }
}
