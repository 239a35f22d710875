import { describeCall } from "./arguments.js";
import { attempt, settle } from "./error.js";
import { Group } from "./group.js";

/** @import { Buffer, Buffers, CallOptions, Op } from "./arguments.js" */
/** @import { Member, Stats } from "./group.js" */

/**
 * A group that goes on while members join, leave and fail. It takes one call at a time. Aborting a call takes
 * this rank out of the group.
 */
export class Elastic {
  #handle;
  #device;
  /** @type {Group | undefined} */
  #group;

  /**
   * @param {import("./bindings.js").ElasticHandle} handle
   * @param {GPUDevice | undefined} device
   * @internal
   */
  constructor(handle, device) {
    this.#handle = handle;
    this.#device = device;
  }

  /**
   * The present membership, for ordinary calls. When one of those fails, go on to the next elastic call.
   * @returns {Group}
   */
  get group() {
    this.#group ??= new Group(this.#handle.group(), this.#device);
    return this.#group;
  }

  get rank() {
    return this.group.rank;
  }

  get size() {
    return this.group.size;
  }

  /** The all-reduces that the group has agreed on, counted on from its source's `steps`. */
  get steps() {
    return this.#handle.steps();
  }

  /**
   * From now on, a member that keeps this one waiting for longer is dropped. `null` is no limit.
   * @param {number | null} milliseconds
   * @returns {void}
   */
  setDeadline(milliseconds) {
    attempt(() => this.#handle.setDeadline(milliseconds));
    this.#group = undefined;
  }

  /**
   * @template T
   * @param {Promise<T>} call
   * @param {AbortSignal | undefined} signal
   */
  #settle(call, signal) {
    return settle(call, signal, () => this.#handle.cancel()).finally(() => {
      this.#group = undefined;
    });
  }

  /**
   * Admits those who wait to join, and gives them the oldest member's `state`. The first time, the founders get
   * the source's. A list may mix types and devices.
   * @param {Buffer} state
   * @param {Pick<CallOptions, "signal">} [options]
   * @returns {Promise<{ newcomers: Member[] }>}
   */
  async sync(state, options = {}) {
    const { call, signal } = describeCall(state, this.#device, options, {}, ["signal"]);
    if (call[1]) throw new TypeError("the state is one buffer or a list, not a pair");
    return { newcomers: await this.#settle(this.#handle.sync(call[0]), signal) };
  }

  /**
   * Combines all members' elements, or none. If members are lost on the way, it tries again with the rest.
   * @param {Buffers} buffers
   * @param {Op} [op]
   * @param {CallOptions} [options]
   * @returns {Promise<{ stats: Stats, contributors: Member[] }>}
   */
  async allReduce(buffers, op = "sum", options = {}) {
    const { call, signal } = describeCall(buffers, this.#device, options, { op });
    const [stats, contributors] = await this.#settle(this.#handle.allReduce(...call), signal);
    return { stats, contributors };
  }

  /**
   * Leaves. The others go on without this rank.
   * @returns {Promise<void>}
   */
  close() {
    this.#handle.cancel();
    return this.group.close();
  }
}
