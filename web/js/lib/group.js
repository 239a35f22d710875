import { describeCall } from "./arguments.js";
import { attempt, settle } from "./error.js";

/** @import { Algorithm, Arguments, Buffer, Buffers, CallOptions, Op } from "./arguments.js" */

/**
 * What one call did on this rank.
 * @typedef {object} Stats
 * @property {number} call
 * @property {Algorithm} algorithm
 * @property {number} channels
 * @property {number} arrangement In 0 every rank ran the algorithm, and in others some were leaves.
 * @property {number} steps
 * @property {number} segments
 * @property {number} bytesSent
 * @property {number} bytesReceived
 * @property {number} kernelLaunches
 * @property {"host" | "device"} [reducedOn] "host" is wasm SIMD, and "device" is WebGPU.
 * @property {number} [source] The rank that a received message came from.
 */

/** @typedef {{ id: number, name: string }} Member Its `id` stays the same while ranks are numbered anew. */
/** @typedef {"loopback" | "network" | "relayed"} LinkKind */
/** @typedef {Pick<CallOptions, "signal" | "deadline">} WaitOptions */
/** @typedef {Pick<CallOptions, "signal" | "deadline" | "wire">} MessageOptions */

/**
 * The ranks that call collectives together. A call starts at once; leave its buffers alone until it has
 * settled. It rejects with a WebcclError.
 */
export class Group {
  #handle;

  /**
   * @param {import("./bindings.js").GroupHandle} handle
   * @param {GPUDevice | undefined} device
   * @internal
   */
  constructor(handle, device) {
    this.#handle = handle;
    /**
     * @readonly
     * @type {GPUDevice | undefined}
     */
    this.device = device;
    /** @readonly */
    this.rank = handle.rank();
    /** @readonly */
    this.size = handle.size();
    /**
     * Each rank's number in the whole group, which is how errors name it.
     * @readonly
     * @type {readonly number[]}
     */
    this.members = handle.members();
    /**
     * The member at each rank.
     * @readonly
     * @type {readonly Member[]}
     */
    this.roster = handle.roster();
    /**
     * The algorithm that some rank has forced for the whole group.
     * @readonly
     * @type {Algorithm | undefined}
     */
    this.algorithm = handle.algorithm();
  }

  /**
   * In words, what does this rank's arithmetic.
   * @returns {string}
   */
  get adapter() {
    if (!this.device) return globalThis.navigator?.gpu ? "wasm SIMD" : "wasm SIMD (no WebGPU)";
    const { vendor, architecture, description, isFallbackAdapter } = this.device.adapterInfo ?? {};
    const name = description || [vendor, architecture].filter(Boolean).join(" ") || "An unnamed adapter";
    return `${name} (WebGPU${isFallbackAdapter ? ", emulated on the CPU" : ""})`;
  }

  /**
   * What carries the link to each rank. This rank has none.
   * @returns {(LinkKind | undefined)[]}
   */
  get links() {
    return this.#handle.links();
  }

  /**
   * The milliseconds that this rank's calls have waited for each rank, and for the link from it.
   * @returns {{ forRank: number, forLink: number }[]}
   */
  get waits() {
    const waits = this.#handle.waits();
    return this.roster.map((_, rank) => ({ forRank: waits[2 * rank], forLink: waits[2 * rank + 1] }));
  }

  /**
   * Who sent to whom in a call whose root, if any, was rank 0. webccl's page draws this.
   * @param {string} collective
   * @param {Stats} stats
   * @returns {{ core: number[], lanes: { root: number, sends: [from: number, to: number][] }[] } | undefined}
   * @internal
   */
  routes(collective, { algorithm, channels, arrangement }) {
    return this.#handle.routes(collective, algorithm, channels, arrangement);
  }

  /**
   * @param {string} collective
   * @param {Buffers} buffers
   * @param {CallOptions} options
   * @param {Arguments} positional
   * @returns {Promise<Stats>}
   */
  #call(collective, buffers, options, positional = {}) {
    const { call, signal } = describeCall(buffers, this.device, options, positional);
    const stop = () => this.abort(signal?.reason);
    if (signal?.aborted) stop();
    return settle(this.#handle.call(collective, ...call), signal, stop);
  }

  /**
   * Combines all ranks' elements. Every rank ends with the same bits.
   * @param {Buffers} buffers
   * @param {Op} [op]
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  allReduce(buffers, op = "sum", options = {}) {
    return this.#call("all-reduce", buffers, options, { op });
  }

  /**
   * Combines all ranks' elements at `root`.
   * @param {Buffers} buffers
   * @param {Op} op
   * @param {number} root
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  reduce(buffers, op, root, options = {}) {
    return this.#call("reduce", buffers, options, { op, root });
  }

  /**
   * Combines all ranks' elements, and gives each rank its share of the result.
   * @param {Buffers} buffers
   * @param {Op} [op]
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  reduceScatter(buffers, op = "sum", options = {}) {
    return this.#call("reduce-scatter", buffers, options, { op });
  }

  /**
   * Copies `root`'s elements to every rank.
   * @param {Buffers} buffers
   * @param {number} root
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  broadcast(buffers, root, options = {}) {
    return this.#call("broadcast", buffers, options, { root });
  }

  /**
   * Gives every rank all ranks' shares, in the order of the ranks.
   * @param {Buffers} buffers
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  allGather(buffers, options = {}) {
    return this.#call("all-gather", buffers, options);
  }

  /**
   * Gives `root` all ranks' shares.
   * @param {Buffers} buffers
   * @param {number} root
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  gather(buffers, root, options = {}) {
    return this.#call("gather", buffers, options, { root });
  }

  /**
   * Gives each rank its share of `root`'s elements.
   * @param {Buffers} buffers
   * @param {number} root
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  scatter(buffers, root, options = {}) {
    return this.#call("scatter", buffers, options, { root });
  }

  /**
   * Sends share `r` of the input to rank `r`, and puts what rank `r` sent in share `r` of the output.
   * @param {Buffers} buffers
   * @param {CallOptions} [options]
   * @returns {Promise<Stats>}
   */
  allToAll(buffers, options = {}) {
    return this.#call("all-to-all", buffers, options);
  }

  /**
   * Ends when every rank has begun it.
   * @param {WaitOptions} [options]
   * @returns {Promise<Stats>}
   */
  barrier(options = {}) {
    return this.#call("barrier", new Uint8Array(), options);
  }

  /**
   * Sends a message to another rank. A large one waits for its receive.
   * @param {Buffer} buffer
   * @param {number} to
   * @param {number} [tag]
   * @param {MessageOptions} [options]
   * @returns {Promise<Stats>}
   */
  send(buffer, to, tag = 0, options = {}) {
    return this.#call("send", buffer, options, { peer: to, tag });
  }

  /**
   * With `from` null, receives from any rank; `source` in the result says which.
   * @param {Buffer} buffer
   * @param {number | null} from
   * @param {number} [tag]
   * @param {MessageOptions} [options]
   * @returns {Promise<Stats>}
   */
  receive(buffer, from, tag = 0, options = {}) {
    return this.#call("receive", buffer, options, { peer: from, tag });
  }

  /**
   * The sub-group of the ranks with this `colour`, ordered by `key` and then by rank.
   * @param {number} colour
   * @param {number} [key]
   * @returns {Promise<Group>}
   */
  async split(colour, key = 0) {
    if (![colour, key].every(Number.isSafeInteger)) throw new TypeError("a colour and a key are integers");
    return new Group(await settle(this.#handle.split(colour, key)), this.device);
  }

  /**
   * The sub-group of `ranks`, in that order. Only they call this, all with the same `name`, and nothing is sent.
   * @param {string} name
   * @param {readonly number[]} ranks
   * @returns {Group}
   */
  subgroup(name, ranks) {
    if (typeof name !== "string") throw new TypeError("a sub-group's name is a string");
    const handle = attempt(() => this.#handle.subgroup(name, ranks));
    return new Group(handle, this.device);
  }

  /**
   * Sets the deadline of this object's calls that name none, and of its later sub-groups. `null` is no limit.
   * @param {number | null} milliseconds
   * @returns {void}
   */
  setDeadline(milliseconds) {
    attempt(() => this.#handle.setDeadline(milliseconds));
  }

  /**
   * After a failure, gives all survivors the same new group. `ranks` has each old rank's new one.
   * @returns {Promise<{ group: Group, ranks: (number | undefined)[] }>}
   */
  async recover() {
    const [handle, ranks] = await settle(this.#handle.recover());
    return { group: new Group(handle, this.device), ranks };
  }

  /**
   * Fails the whole group, with an error that names this rank and `cause`.
   * @param {unknown} cause
   * @returns {void}
   */
  abort(cause) {
    this.#handle.abort(String(cause));
  }

  /**
   * Leaves once the other ranks have finished this one's calls. Rejects if the group has failed.
   * @returns {Promise<void>}
   */
  close() {
    return settle(this.#handle.close());
  }
}
