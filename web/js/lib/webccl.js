// webccl for JavaScript. These files only describe buffers and calls to the WebAssembly module.

import { expectObject } from "./arguments.js";
import init, { initSync, join as joinHub } from "./bindings.js";
import { Elastic } from "./elastic.js";
import { settle, WebcclError } from "./error.js";
import { Group } from "./group.js";

export { Elastic, Group, WebcclError };

/** @typedef {import("./arguments.js").Algorithm} Algorithm */
/** @typedef {import("./arguments.js").Buffer} Buffer */
/** @typedef {import("./arguments.js").Buffers} Buffers */
/** @typedef {import("./arguments.js").CallOptions} CallOptions */
/** @typedef {import("./arguments.js").DType} DType */
/** @typedef {import("./arguments.js").Op} Op */
/** @typedef {import("./arguments.js").Slice} Slice */
/** @typedef {import("./group.js").LinkKind} LinkKind */
/** @typedef {import("./group.js").Member} Member */
/** @typedef {import("./group.js").Stats} Stats */

/**
 * @typedef {object} JoinOptions
 * @property {GPUDevice} [device] The device of the GPUBuffers that calls will get.
 * @property {string} [name] What the other ranks see in their roster.
 * @property {number} [rank] By default the hub picks one.
 * @property {number} [size] The size that the group must have.
 * @property {number} [deadline] The milliseconds that any one call may take. By default there is no limit.
 * @property {AbortSignal} [signal] Gives up joining. It has no effect once the group has formed.
 * @property {boolean} [insecure] Allows plain text beyond this machine.
 * @property {"host" | "device"} [kernels] Forces where GPU buffers are reduced.
 * @property {Algorithm} [algorithm] Forces an algorithm for the whole group.
 * @property {number} [channels] Forces the number of rings.
 * @property {boolean} [reproducible] Makes results independent of the links and machines.
 */

/**
 * @typedef {object} ElasticOptions
 * @property {number} [minSize] Work pauses below this many members, by default 1.
 * @property {boolean} [source] Names this founder the one whose state the group starts from.
 * @property {number} [steps] The step that this rank's state is from. The group counts on from its source's.
 */

/** @type {Promise<unknown> | undefined} */
let loading;

/**
 * Supplies the WebAssembly module, where it cannot be fetched from beside this file.
 * @param {BufferSource | WebAssembly.Module} module `webccl/webccl.wasm`, as bytes or compiled
 * @returns {void}
 */
export function useModule(module) {
  initSync({ module });
  loading = Promise.resolve();
}

/**
 * @param {boolean} isElastic
 * @param {string | URL | undefined} url
 * @param {JoinOptions} options
 * @returns {Promise<any>} the module's handle
 */
async function enter(isElastic, url = globalThis.location?.href, options) {
  expectObject("the options", options);
  if (url === undefined) {
    const { WEBCCL_URL, RANK } = Reflect.get(globalThis, "process")?.env ?? {};
    if (!WEBCCL_URL) throw new TypeError("outside a page, joining needs the hub's address, or `webccl run`");
    return enter(isElastic, WEBCCL_URL, { rank: RANK ? Number(RANK) : undefined, ...options });
  }
  loading ??= init().catch((error) => {
    loading = undefined;
    throw error;
  });
  await loading;
  options.signal?.throwIfAborted();
  let stop = () => {};
  const stopped = new Promise((resolve) => {
    stop = () => resolve(0);
  });
  // An adapter that is emulated on the CPU reduces more slowly than wasm SIMD does.
  const kernels = options.kernels ?? (options.device?.adapterInfo?.isFallbackAdapter ? "host" : undefined);
  return settle(joinHub(String(url), isElastic, { ...options, kernels }, stopped), options.signal, stop);
}

/**
 * Joins a group, and waits until all its ranks have.
 * @param {string | URL} [url] The hub's address with its token. By default the page's own, or WEBCCL_URL.
 * @param {JoinOptions} [options]
 * @returns {Promise<Group>}
 */
export async function join(url, options = {}) {
  return new Group(await enter(false, url, options), options.device);
}

/**
 * Joins a group whose members come and go. Its first call must be `sync`.
 * @param {string | URL} [url] The hub's address with its token. By default the page's own, or WEBCCL_URL.
 * @param {JoinOptions & ElasticOptions} [options]
 * @returns {Promise<Elastic>}
 */
export async function joinElastic(url, options = {}) {
  return new Elastic(await enter(true, url, options), options.device);
}
