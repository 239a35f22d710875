/**
 * @typedef {"Refused" | "Setup" | "Mismatch" | "Deadline" | "Unexpected" | "RankLost" | "RankFailed"
 *   | "ClosedEarly" | "LinkLost" | "HubLost" | "Dropped" | "TooFew" | "Closed"} ErrorKind
 */

/** Why a call failed. */
export class WebcclError extends Error {
  /**
   * @param {ErrorKind} kind
   * @param {string} message
   * @param {number} [rank]
   */
  constructor(kind, message, rank) {
    super(message);
    this.name = "WebcclError";
    /** @readonly */
    this.kind = kind;
    /**
     * The rank that was lost, failed, closed early, or was the first of the late ones.
     * @readonly
     */
    this.rank = rank;
  }
}

/**
 * The WebAssembly module fails with the arguments of a WebcclError.
 * @type {(error: unknown) => unknown}
 */
const translate = (error) => (Array.isArray(error) ? new WebcclError(error[0], error[1], error[2]) : error);

/**
 * Calls a function of the WebAssembly module that returns at once.
 * @template T
 * @param {() => T} work
 * @returns {T}
 * @internal
 */
export function attempt(work) {
  try {
    return work();
  } catch (error) {
    throw translate(error);
  }
}

/**
 * Awaits a promise of the WebAssembly module.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} [signal]
 * @param {() => void} [stop] makes the promise settle soon
 * @returns {Promise<T>}
 * @internal
 */
export async function settle(promise, signal, stop = () => {}) {
  if (signal?.aborted) stop();
  signal?.addEventListener("abort", stop);
  try {
    return await promise;
  } catch (error) {
    signal?.throwIfAborted();
    throw translate(error);
  } finally {
    signal?.removeEventListener("abort", stop);
  }
}
