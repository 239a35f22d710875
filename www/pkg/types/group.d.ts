import type { Algorithm, Buffer, Buffers, CallOptions, Op } from "./arguments.js";
export type Stats = {
    call: number;
    algorithm: Algorithm;
    channels: number;
    /**
     * In 0 every rank ran the algorithm, and in others some were leaves.
     */
    arrangement: number;
    steps: number;
    segments: number;
    bytesSent: number;
    bytesReceived: number;
    kernelLaunches: number;
    /**
     * "host" is wasm SIMD, and "device" is WebGPU.
     */
    reducedOn?: "host" | "device";
    /**
     * The rank that a received message came from.
     */
    source?: number;
};
export type Member = {
    id: number;
    name: string;
};
export type LinkKind = "loopback" | "network" | "relayed";
export type WaitOptions = Pick<CallOptions, "signal" | "deadline">;
export type MessageOptions = Pick<CallOptions, "signal" | "deadline" | "wire">;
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
export declare class Group {
    #private;
    /**
     * @readonly
     * @type {GPUDevice | undefined}
     */
    readonly device: GPUDevice | undefined;
    /** @readonly */
    readonly rank: number;
    /** @readonly */
    readonly size: number;
    /**
     * Each rank's number in the whole group, which is how errors name it.
     * @readonly
     * @type {readonly number[]}
     */
    readonly members: readonly number[];
    /**
     * The member at each rank.
     * @readonly
     * @type {readonly Member[]}
     */
    readonly roster: readonly Member[];
    /**
     * The algorithm that some rank has forced for the whole group.
     * @readonly
     * @type {Algorithm | undefined}
     */
    readonly algorithm: Algorithm | undefined;
    /**
     * In words, what does this rank's arithmetic.
     * @returns {string}
     */
    get adapter(): string;
    /**
     * What carries the link to each rank. This rank has none.
     * @returns {(LinkKind | undefined)[]}
     */
    get links(): (LinkKind | undefined)[];
    /**
     * The milliseconds that this rank's calls have waited for each rank, and for the link from it.
     * @returns {{ forRank: number, forLink: number }[]}
     */
    get waits(): {
        forRank: number;
        forLink: number;
    }[];
    /**
     * Combines all ranks' elements. Every rank ends with the same bits.
     * @param {Buffers} buffers
     * @param {Op} [op]
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    allReduce(buffers: Buffers, op?: Op, options?: CallOptions): Promise<Stats>;
    /**
     * Combines all ranks' elements at `root`.
     * @param {Buffers} buffers
     * @param {Op} op
     * @param {number} root
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    reduce(buffers: Buffers, op: Op, root: number, options?: CallOptions): Promise<Stats>;
    /**
     * Combines all ranks' elements, and gives each rank its share of the result.
     * @param {Buffers} buffers
     * @param {Op} [op]
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    reduceScatter(buffers: Buffers, op?: Op, options?: CallOptions): Promise<Stats>;
    /**
     * Copies `root`'s elements to every rank.
     * @param {Buffers} buffers
     * @param {number} root
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    broadcast(buffers: Buffers, root: number, options?: CallOptions): Promise<Stats>;
    /**
     * Gives every rank all ranks' shares, in the order of the ranks.
     * @param {Buffers} buffers
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    allGather(buffers: Buffers, options?: CallOptions): Promise<Stats>;
    /**
     * Gives `root` all ranks' shares.
     * @param {Buffers} buffers
     * @param {number} root
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    gather(buffers: Buffers, root: number, options?: CallOptions): Promise<Stats>;
    /**
     * Gives each rank its share of `root`'s elements.
     * @param {Buffers} buffers
     * @param {number} root
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    scatter(buffers: Buffers, root: number, options?: CallOptions): Promise<Stats>;
    /**
     * Sends share `r` of the input to rank `r`, and puts what rank `r` sent in share `r` of the output.
     * @param {Buffers} buffers
     * @param {CallOptions} [options]
     * @returns {Promise<Stats>}
     */
    allToAll(buffers: Buffers, options?: CallOptions): Promise<Stats>;
    /**
     * Ends when every rank has begun it.
     * @param {WaitOptions} [options]
     * @returns {Promise<Stats>}
     */
    barrier(options?: WaitOptions): Promise<Stats>;
    /**
     * Sends a message to another rank. A large one waits for its receive.
     * @param {Buffer} buffer
     * @param {number} to
     * @param {number} [tag]
     * @param {MessageOptions} [options]
     * @returns {Promise<Stats>}
     */
    send(buffer: Buffer, to: number, tag?: number, options?: MessageOptions): Promise<Stats>;
    /**
     * With `from` null, receives from any rank; `source` in the result says which.
     * @param {Buffer} buffer
     * @param {number | null} from
     * @param {number} [tag]
     * @param {MessageOptions} [options]
     * @returns {Promise<Stats>}
     */
    receive(buffer: Buffer, from: number | null, tag?: number, options?: MessageOptions): Promise<Stats>;
    /**
     * The sub-group of the ranks with this `colour`, ordered by `key` and then by rank.
     * @param {number} colour
     * @param {number} [key]
     * @returns {Promise<Group>}
     */
    split(colour: number, key?: number): Promise<Group>;
    /**
     * The sub-group of `ranks`, in that order. Only they call this, all with the same `name`, and nothing is sent.
     * @param {string} name
     * @param {readonly number[]} ranks
     * @returns {Group}
     */
    subgroup(name: string, ranks: readonly number[]): Group;
    /**
     * Sets the deadline of this object's calls that name none, and of its later sub-groups. `null` is no limit.
     * @param {number | null} milliseconds
     * @returns {void}
     */
    setDeadline(milliseconds: number | null): void;
    /**
     * After a failure, gives all survivors the same new group. `ranks` has each old rank's new one.
     * @returns {Promise<{ group: Group, ranks: (number | undefined)[] }>}
     */
    recover(): Promise<{
        group: Group;
        ranks: (number | undefined)[];
    }>;
    /**
     * Fails the whole group, with an error that names this rank and `cause`.
     * @param {unknown} cause
     * @returns {void}
     */
    abort(cause: unknown): void;
    /**
     * Leaves once the other ranks have finished this one's calls. Rejects if the group has failed.
     * @returns {Promise<void>}
     */
    close(): Promise<void>;
}
