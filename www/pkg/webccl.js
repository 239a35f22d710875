// webccl for JavaScript: a tab or a worker as a rank. This file only describes buffers and calls to the
// WebAssembly module.

import init, { BufferHandle, DeviceHandle, join as joinHub } from "./bindings.js";
import { Stages } from "./stages.js";

/** @typedef {"f16" | "bf16" | "f32" | "f64" | "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" | "bool"} DType */

/**
 * Elements in a GPUBuffer with the usages COPY_SRC and COPY_DST, or of any type in a Uint8Array,
 * or halves in a Uint16Array.
 * @typedef {object} Slice
 * @property {GPUBuffer | ArrayBufferView} buffer
 * @property {DType} dtype
 * @property {number} [offset] the first element of a GPUBuffer
 * @property {number} [count] its elements; by default all that follow
 * @property {GPUDevice} [device] its device; by default the one given to `join`
 */

/** @typedef {ArrayBufferView | Slice | (ArrayBufferView | Slice)[]} Buffer A list is fused into one buffer. */
/** @typedef {Buffer | { input: Buffer, output: Buffer }} Buffers One buffer is used in place. */

/**
 * @typedef {"sum" | "prod" | "min" | "max" | "avg" | "and" | "or" | "xor"
 *   | { scale: number } | { name: string, wgsl: string }} Op
 */

/**
 * @typedef {object} CallOptions
 * @property {string} [algorithm]
 * @property {number} [channels]
 * @property {number[]} [counts] the elements in each rank's share; for allToAll, those sent to each rank
 * @property {number[]} [receiveCounts] for allToAll, the elements received from each rank
 */

/**
 * @typedef {object} Stats
 * @property {number} call
 * @property {string} algorithm
 * @property {number} steps
 * @property {number} segments
 * @property {number} bytesSent
 * @property {number} bytesReceived
 * @property {number} kernelLaunches
 * @property {"host" | "device"} [reducedOn]
 * @property {number} [source] the rank that a received message came from
 */

/**
 * @typedef {object} JoinOptions
 * @property {GPUDevice} [device] the device of the GPUBuffers that calls will get
 * @property {number} [rank] by default the hub picks one
 * @property {"host" | "device"} [kernels] forces where GPU buffers are reduced
 * @property {string} [algorithm]
 * @property {number} [channels]
 * @property {boolean} [reproducible]
 */

/** @type {Record<string, DType>} */
const ARRAY_TYPES = {
  Float16Array: "f16",
  Float32Array: "f32",
  Float64Array: "f64",
  Int8Array: "i8",
  Int16Array: "i16",
  Int32Array: "i32",
  BigInt64Array: "i64",
  Uint8Array: "u8",
  Uint16Array: "u16",
  Uint32Array: "u32",
  BigUint64Array: "u64",
};

/** @type {WeakMap<object, number>} */
const allocations = new WeakMap();
let allocationCount = 0;
/** @type {WeakMap<GPUDevice, DeviceHandle>} */
const devices = new WeakMap();
/** @type {Promise<unknown> | undefined} */
let loading;

/** @param {object} buffer */
function allocationOf(buffer) {
  const number = allocations.get(buffer) ?? ++allocationCount;
  allocations.set(buffer, number);
  return number;
}

/** @param {GPUDevice} device */
function handleOf(device) {
  const makeStages = (/** @type {[number, number, number]} */ ...sizes) => new Stages(device, ...sizes);
  const handle = devices.get(device) ?? new DeviceHandle(makeStages);
  devices.set(device, handle);
  return handle;
}

/**
 * JavaScript would let a misspelt or misplaced argument pass, and the call would quietly do something else.
 * @type {(what: string, object: unknown, known: string[]) => void}
 */
function expectKeys(what, object, known) {
  const isPlain = Object.prototype.toString.call(object) === "[object Object]";
  if (!isPlain) throw new TypeError(`${what} must be { ${known.join(", ")} }`);
  const unknown = Object.keys(/** @type {object} */ (object)).find((key) => !known.includes(key));
  if (unknown) throw new TypeError(`${what} cannot have "${unknown}", only ${known.join(", ")}`);
}

/** @type {(array: ArrayBufferView) => DType | undefined} */
const typeOf = (array) => ARRAY_TYPES[Object.prototype.toString.call(array).slice(8, -1)];

/** @type {(what: Buffer, usualDevice: GPUDevice | undefined) => BufferHandle} */
function describe(what, usualDevice) {
  if (Array.isArray(what)) return BufferHandle.list(what.map((part) => describe(part, usualDevice)));
  /** @type {Partial<Slice>} */
  const slice = ArrayBuffer.isView(what) ? { buffer: what, dtype: typeOf(what) } : (what ?? {});
  const { buffer, dtype, offset, count, device = usualDevice } = slice;
  if (typeof dtype !== "string" || !(ArrayBuffer.isView(buffer) || buffer?.usage)) {
    throw new TypeError("a buffer is a typed array, { buffer, dtype }, or a list of those");
  }
  if (ArrayBuffer.isView(buffer)) {
    expectKeys("an array with a type", slice, ["buffer", "dtype"]);
    const own = typeOf(buffer) ?? "u8";
    if (own !== dtype && own !== "u8" && !(own === "u16" && dtype.endsWith("f16"))) {
      throw new TypeError(`an array of ${own} cannot hold ${dtype}`);
    }
    const bytes = new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength);
    return BufferHandle.array(dtype, bytes, allocationOf(buffer.buffer));
  }
  expectKeys("a GPU buffer", slice, ["buffer", "dtype", "offset", "count", "device"]);
  if (!device) throw new TypeError("a GPUBuffer needs its device: join(url, { device })");
  if (~buffer.usage & (GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST)) {
    throw new TypeError("a GPUBuffer needs the usages COPY_SRC and COPY_DST");
  }
  return BufferHandle.gpu(dtype, handleOf(device), buffer, allocationOf(buffer), buffer.size, offset ?? 0, count);
}

/** @param {Op | undefined} op */
function operation(op) {
  if (op === undefined || typeof op === "string") return { op };
  if (op && "scale" in op) {
    expectKeys("a scaled sum", op, ["scale"]);
    if (typeof op.scale === "number") return { op: "sum", scale: op.scale };
  } else if (op?.name && op.wgsl) return { op: op.name, wgsl: op.wgsl };
  throw new TypeError("an operation is a name, { scale }, or { name, wgsl }");
}

/**
 * The ranks that call collectives together. A call starts at once; leave its buffers alone until it has
 * settled. It rejects with an Error named "WebcclError".
 */
export class Group {
  #handle;

  /**
   * Use `join`.
   * @param {import("./bindings.js").GroupHandle} handle
   * @param {GPUDevice | undefined} device
   */
  constructor(handle, device) {
    this.#handle = handle;
    /** @readonly */
    this.device = device;
    /** @readonly */
    this.rank = handle.rank();
    /** @readonly */
    this.size = handle.size();
    /**
     * The algorithm that some rank has forced for the whole group.
     * @readonly
     */
    this.algorithm = handle.algorithm();
  }

  /**
   * @param {string} collective
   * @param {Buffers} buffers
   * @param {CallOptions} options
   * @param {{ op?: Op, root?: number | null, tag?: number }} more
   * @returns {Promise<Stats>}
   */
  async #call(collective, buffers, options, more = {}) {
    /** @type {[BufferHandle, BufferHandle | undefined, object]} */
    let call;
    try {
      expectKeys("the options", options, ["algorithm", "channels", "counts", "receiveCounts"]);
      const all = { ...options, ...more, ...operation(more.op) };
      if (buffers instanceof Object && "input" in buffers) {
        expectKeys("a pair of buffers", buffers, ["input", "output"]);
        call = [describe(buffers.input, this.device), describe(buffers.output, this.device), all];
      } else {
        call = [describe(buffers, this.device), undefined, all];
      }
    } catch (error) {
      // The call still takes its number, so that the next one cannot pass for it.
      call = [BufferHandle.refused(/** @type {Error} */ (error).message), undefined, {}];
    }
    return this.#handle.call(collective, ...call);
  }

  /** @type {(buffers: Buffers, op?: Op, options?: CallOptions) => Promise<Stats>} */
  allReduce(buffers, op = "sum", options = {}) {
    return this.#call("all-reduce", buffers, options, { op });
  }

  /** @type {(buffers: Buffers, op: Op, root: number, options?: CallOptions) => Promise<Stats>} */
  reduce(buffers, op, root, options = {}) {
    return this.#call("reduce", buffers, options, { op, root });
  }

  /** @type {(buffers: Buffers, op?: Op, options?: CallOptions) => Promise<Stats>} */
  reduceScatter(buffers, op = "sum", options = {}) {
    return this.#call("reduce-scatter", buffers, options, { op });
  }

  /** @type {(buffers: Buffers, root: number, options?: CallOptions) => Promise<Stats>} */
  broadcast(buffers, root, options = {}) {
    return this.#call("broadcast", buffers, options, { root });
  }

  /** @type {(buffers: Buffers, options?: CallOptions) => Promise<Stats>} */
  allGather(buffers, options = {}) {
    return this.#call("all-gather", buffers, options);
  }

  /** @type {(buffers: Buffers, root: number, options?: CallOptions) => Promise<Stats>} */
  gather(buffers, root, options = {}) {
    return this.#call("gather", buffers, options, { root });
  }

  /** @type {(buffers: Buffers, root: number, options?: CallOptions) => Promise<Stats>} */
  scatter(buffers, root, options = {}) {
    return this.#call("scatter", buffers, options, { root });
  }

  /** @type {(buffers: Buffers, options?: CallOptions) => Promise<Stats>} */
  allToAll(buffers, options = {}) {
    return this.#call("all-to-all", buffers, options);
  }

  /** @type {() => Promise<Stats>} */
  barrier() {
    return this.#call("barrier", new Uint8Array(), {});
  }

  /** @type {(buffer: Buffer, to: number, tag?: number) => Promise<Stats>} */
  send(buffer, to, tag = 0) {
    return this.#call("send", buffer, {}, { root: to, tag });
  }

  /**
   * With `from` null, receives from any rank; `source` in the result says which.
   * @type {(buffer: Buffer, from: number | null, tag?: number) => Promise<Stats>}
   */
  receive(buffer, from, tag = 0) {
    return this.#call("receive", buffer, {}, { root: from, tag });
  }

  /**
   * The sub-group of the ranks with this `colour`, ordered by `key` and then by rank.
   * @type {(colour: number, key?: number) => Promise<Group>}
   */
  async split(colour, key = 0) {
    if (![colour, key].every(Number.isSafeInteger)) throw new TypeError("a colour and a key are integers");
    return new Group(await this.#handle.split(colour, key), this.device);
  }

  /**
   * Fails the whole group, with an error that names this rank and `cause`.
   * @type {(cause: unknown) => void}
   */
  abort(cause) {
    this.#handle.abort(String(cause));
  }

  /**
   * Leaves once the other ranks have finished this one's calls. Rejects if the group has failed.
   * @type {() => Promise<void>}
   */
  close() {
    return this.#handle.close();
  }
}

/**
 * Joins the hub at `url`, by default the one that served the page, and waits for the group to form.
 * @param {string} [url]
 * @param {JoinOptions} [options]
 * @returns {Promise<Group>}
 */
export async function join(url = location.href, options = {}) {
  expectKeys("the options", options, ["device", "rank", "kernels", "algorithm", "channels", "reproducible"]);
  loading ??= init();
  await loading;
  return new Group(await joinHub(String(url), options), options.device);
}
