// Checks a call's arguments, and describes them to the WebAssembly module.

import { BufferHandle, DeviceHandle } from "./bindings.js";
import { Stages } from "./stages.js";

/** @typedef {"f16" | "bf16" | "f32" | "f64" | "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" | "bool"} DType */

/**
 * Elements in a GPUBuffer with the usages COPY_SRC and COPY_DST, or of any type in a Uint8Array,
 * or halves in a Uint16Array.
 * @typedef {object} Slice
 * @property {GPUBuffer | ArrayBufferView} buffer
 * @property {DType} dtype
 * @property {number} [offset] The first element of a GPUBuffer.
 * @property {number} [count] Its elements. By default all that follow.
 * @property {GPUDevice} [device] Its device. By default the one given to `join`.
 */

/** @typedef {ArrayBufferView | Slice | (ArrayBufferView | Slice)[]} Buffer A list is fused into one buffer. */
/** @typedef {Buffer | { input: Buffer, output: Buffer }} Buffers One buffer is used in place. */

/**
 * @typedef {"sum" | "prod" | "min" | "max" | "avg" | "and" | "or" | "xor"
 *   | { scale: number } | { name: string, wgsl: string }} Op
 */

/**
 * @typedef {"ring" | "double-tree" | "recursive-doubling" | "halving-doubling" | "direct" | "hierarchical"
 *   | "circulant" | "binomial" | "chain" | "scatter-all-gather" | "split-binary-tree" | "pairwise"
 *   | "dissemination"} Algorithm
 */

/**
 * @typedef {object} CallOptions
 * @property {AbortSignal} [signal] Fails the group, and rejects the call with the signal's reason.
 * @property {number} [deadline] The milliseconds that the call may take.
 * @property {"exact" | "bf16" | "int8"} [wire] Lossy compression of floats. All ranks must name the same.
 * @property {Algorithm} [algorithm]
 * @property {number} [channels] The number of rings.
 * @property {number[]} [counts] The elements in each rank's share. For allToAll, those sent to each rank.
 * @property {number[]} [receiveCounts] For allToAll, the elements received from each rank.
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
 * @internal
 */
export function expectKeys(what, object, known) {
  const isPlain = Object.prototype.toString.call(object) === "[object Object]";
  if (!isPlain) throw new TypeError(`${what} must be { ${known.join(", ")} }`);
  const unknown = Object.keys(/** @type {object} */ (object)).find((key) => !known.includes(key));
  if (unknown) throw new TypeError(`${what} cannot have "${unknown}", only ${known.join(", ")}`);
}

/** @type {(array: ArrayBufferView) => DType | undefined} */
const typeOf = (array) => ARRAY_TYPES[Object.prototype.toString.call(array).slice(8, -1)];

/** @type {(what: Buffer, usualDevice: GPUDevice | undefined) => BufferHandle} */
function describeBuffer(what, usualDevice) {
  if (Array.isArray(what)) return BufferHandle.list(what.map((part) => describeBuffer(part, usualDevice)));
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
function describeOp(op) {
  if (op === undefined || typeof op === "string") return { op };
  if (op && "scale" in op) {
    expectKeys("a scaled sum", op, ["scale"]);
    if (typeof op.scale === "number") return { op: "sum", scale: op.scale };
  } else if (op?.name && op.wgsl) return { op: op.name, wgsl: op.wgsl };
  throw new TypeError("an operation is a name, { scale }, or { name, wgsl }");
}

const CALL_KEYS = ["signal", "deadline", "wire", "algorithm", "channels", "counts", "receiveCounts"];

/**
 * Bad arguments become a buffer that is refused. The call then takes its number all the same, so that the
 * next one cannot pass for it.
 * @param {Buffers} buffers
 * @param {GPUDevice | undefined} device
 * @param {CallOptions} options
 * @param {{ op?: Op, root?: number | null, tag?: number }} more
 * @param {string[]} keys the options that the call has
 * @returns {{ call: [input: BufferHandle, output: BufferHandle | undefined, options: object], signal?: AbortSignal }}
 * @internal
 */
export function describeCall(buffers, device, options, more, keys = CALL_KEYS) {
  try {
    expectKeys("the options", options, keys);
    const [all, { signal }] = [{ ...options, ...more, ...describeOp(more.op) }, options];
    if (signal !== undefined && !(signal instanceof AbortSignal)) throw new TypeError("a signal is an AbortSignal");
    if (!(buffers instanceof Object && "input" in buffers)) {
      return { call: [describeBuffer(buffers, device), undefined, all], signal };
    }
    expectKeys("a pair of buffers", buffers, ["input", "output"]);
    return { call: [describeBuffer(buffers.input, device), describeBuffer(buffers.output, device), all], signal };
  } catch (error) {
    return { call: [BufferHandle.refused(/** @type {Error} */ (error).message), undefined, {}] };
  }
}
