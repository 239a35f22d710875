import { Elastic } from "./elastic.js";
import { WebcclError } from "./error.js";
import { Group } from "./group.js";
export { Elastic, Group, WebcclError };
export type Algorithm = import("./arguments.js").Algorithm;
export type Buffer = import("./arguments.js").Buffer;
export type Buffers = import("./arguments.js").Buffers;
export type CallOptions = import("./arguments.js").CallOptions;
export type DType = import("./arguments.js").DType;
export type Op = import("./arguments.js").Op;
export type Slice = import("./arguments.js").Slice;
export type LinkKind = import("./group.js").LinkKind;
export type Member = import("./group.js").Member;
export type Stats = import("./group.js").Stats;
export type JoinOptions = {
    /**
     * The device of the GPUBuffers that calls will get.
     */
    device?: GPUDevice;
    /**
     * What the other ranks see in their roster.
     */
    name?: string;
    /**
     * By default the hub picks one.
     */
    rank?: number;
    /**
     * The size that the group must have.
     */
    size?: number;
    /**
     * The milliseconds that any one call may take. By default there is no limit.
     */
    deadline?: number;
    /**
     * Gives up joining. It has no effect once the group has formed.
     */
    signal?: AbortSignal;
    /**
     * Allows plain text beyond this machine.
     */
    insecure?: boolean;
    /**
     * Forces where GPU buffers are reduced.
     */
    kernels?: "host" | "device";
    /**
     * Forces an algorithm for the whole group.
     */
    algorithm?: Algorithm;
    /**
     * Forces the number of rings.
     */
    channels?: number;
    /**
     * Makes results independent of the links and machines.
     */
    reproducible?: boolean;
};
export type ElasticOptions = {
    /**
     * Work pauses below this many members, by default 1.
     */
    minSize?: number;
    /**
     * Names this founder the one whose state the group starts from.
     */
    source?: boolean;
    /**
     * The step that this rank's state is from. The group counts on from its source's.
     */
    steps?: number;
};
/**
 * Supplies the WebAssembly module, where it cannot be fetched from beside this file.
 * @param {BufferSource | WebAssembly.Module} module `webccl/webccl.wasm`, as bytes or compiled
 * @returns {void}
 */
export declare function useModule(module: BufferSource | WebAssembly.Module): void;
/**
 * Joins a group, and waits until all its ranks have.
 * @param {string | URL} [url] The hub's address with its token. By default the page's own, or WEBCCL_URL.
 * @param {JoinOptions} [options]
 * @returns {Promise<Group>}
 */
export declare function join(url?: string | URL, options?: JoinOptions): Promise<Group>;
/**
 * Joins a group whose members come and go. Its first call must be `sync`.
 * @param {string | URL} [url] The hub's address with its token. By default the page's own, or WEBCCL_URL.
 * @param {JoinOptions & ElasticOptions} [options]
 * @returns {Promise<Elastic>}
 */
export declare function joinElastic(url?: string | URL, options?: JoinOptions & ElasticOptions): Promise<Elastic>;
