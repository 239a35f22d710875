// Describes a call's buffers and arguments to the WebAssembly module, which checks the options.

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
 * @property {number} [scale] Multiplies a sum of floats once, as the operation `{ scale }` does.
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
 * @type {(what: string, object: unknown) => void}
 * @internal
 */
export function expectObject(what, object) {
  if (Object.prototype.toString.call(object) !== "[object Object]") throw new TypeError(`${what} must be an object`);
}

/**
 * JavaScript would let a misspelt or misplaced key pass, and the call would quietly do something else.
 * @type {(what: string, object: object, known: string[]) => void}
 */
function expectKeys(what, object, known) {
  expectObject(what, object);
  const unknown = Object.keys(object).find((key) => !known.includes(key));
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

/** @type {(op: Op | undefined, options: CallOptions) => { op?: string, scale?: number, wgsl?: string }} */
function describeOp(op, options) {
  if (op === undefined || typeof op === "string") return { op };
  if (op && "scale" in op) {
    expectKeys("a scaled sum", op, ["scale"]);
    if (options.scale != null) throw new TypeError("the scale is given twice");
    if (typeof op.scale === "number") return { op: "sum", scale: op.scale };
  } else if (op?.name && op.wgsl) return { op: op.name, wgsl: op.wgsl };
  throw new TypeError("an operation is a name, { scale }, or { name, wgsl }");
}

/** @typedef {{ op?: Op, root?: number, peer?: number | null, tag?: number }} Arguments Those given by position. */

/**
 * Bad arguments become a buffer that is refused. The call then still takes its number, so that this rank's next
 * call is never matched with the other ranks' present one.
 * @param {Buffers} buffers
 * @param {GPUDevice | undefined} device
 * @param {CallOptions} options
 * @param {Arguments} positional
 * @param {string[]} [keys] for a call that has only these options
 * @returns {{
 *   call: [input: BufferHandle, output: BufferHandle | undefined, positional: object, options: object],
 *   signal?: AbortSignal,
 * }}
 * @internal
 */
export function describeCall(buffers, device, options, positional, keys) {
  try {
    if (keys) expectKeys("the options", options, keys);
    else expectObject("the options", options);
    const { signal } = options;
    if (signal !== undefined && !(signal instanceof AbortSignal)) throw new TypeError("a signal is an AbortSignal");
    // The copy runs any getters here, where an exception is caught.
    /** @type {[object, object]} */
    const named = [{ ...positional, ...describeOp(positional.op, options) }, { ...options }];
    if (!(buffers instanceof Object && "input" in buffers)) {
      return { call: [describeBuffer(buffers, device), undefined, ...named], signal };
    }
    expectKeys("a pair of buffers", buffers, ["input", "output"]);
    return { call: [describeBuffer(buffers.input, device), describeBuffer(buffers.output, device), ...named], signal };
  } catch (error) {
    return { call: [BufferHandle.refused(/** @type {Error} */ (error).message), undefined, {}, {}] };
  }
}
