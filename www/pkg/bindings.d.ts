/* tslint:disable */
/* eslint-disable */

/**
 * A buffer, or why what the caller passed is none.
 */
export class BufferHandle {
    private constructor();
    free(): void;
    [Symbol.dispose](): void;
    /**
     * The bytes of a typed array. `allocation` numbers its ArrayBuffer.
     */
    static array(dtype: string, bytes: Uint8Array, allocation: number): BufferHandle;
    /**
     * Elements of a GPUBuffer of `size` bytes. `allocation` numbers it.
     */
    static gpu(dtype: string, device: DeviceHandle, buffer: any, allocation: number, size: number, offset: number, count?: number | null): BufferHandle;
    /**
     * Several buffers as one.
     */
    static list(parts: BufferHandle[]): BufferHandle;
    /**
     * Makes the call that gets it fail with `cause`.
     */
    static refused(cause: string): BufferHandle;
}

/**
 * A GPUDevice.
 */
export class DeviceHandle {
    free(): void;
    [Symbol.dispose](): void;
    /**
     * `make_stages` takes the number of stages and the sizes of a work and a download buffer.
     */
    constructor(make_stages: Function);
}

/**
 * A group, until it is closed.
 */
export class GroupHandle {
    private constructor();
    free(): void;
    [Symbol.dispose](): void;
    /**
     * Fails the whole group.
     */
    abort(cause: string): void;
    /**
     * The algorithm that some rank has forced.
     */
    algorithm(): string | undefined;
    /**
     * Starts a call now, in place unless it has an output, and resolves to its statistics.
     */
    call(collective: string, input: BufferHandle, output: BufferHandle | null | undefined, options: any): Promise<any>;
    /**
     * Leaves the group.
     */
    close(): Promise<any>;
    /**
     * This rank's number.
     */
    rank(): number;
    /**
     * The number of ranks.
     */
    size(): number;
    /**
     * Starts a split now, and resolves to the sub-group.
     */
    split(colour: number, key: number): Promise<any>;
}

/**
 * Joins the hub at `url`.
 */
export function join(url: string, options: any): Promise<GroupHandle>;

export type InitInput = RequestInfo | URL | Response | BufferSource | WebAssembly.Module;

export interface InitOutput {
    readonly memory: WebAssembly.Memory;
    readonly __wbg_bufferhandle_free: (a: number, b: number) => void;
    readonly __wbg_devicehandle_free: (a: number, b: number) => void;
    readonly __wbg_grouphandle_free: (a: number, b: number) => void;
    readonly bufferhandle_array: (a: number, b: number, c: any, d: number) => number;
    readonly bufferhandle_gpu: (a: number, b: number, c: number, d: any, e: number, f: number, g: number, h: number, i: number) => number;
    readonly bufferhandle_list: (a: number, b: number) => number;
    readonly bufferhandle_refused: (a: number, b: number) => number;
    readonly devicehandle_new: (a: any) => number;
    readonly grouphandle_abort: (a: number, b: number, c: number) => [number, number];
    readonly grouphandle_algorithm: (a: number) => [number, number, number, number];
    readonly grouphandle_call: (a: number, b: number, c: number, d: number, e: number, f: any) => [number, number, number];
    readonly grouphandle_close: (a: number) => any;
    readonly grouphandle_rank: (a: number) => [number, number, number];
    readonly grouphandle_size: (a: number) => [number, number, number];
    readonly grouphandle_split: (a: number, b: number, c: number) => [number, number, number];
    readonly join: (a: number, b: number, c: any) => any;
    readonly wasm_bindgen__convert__closures_____invoke__h09f1d56b14a703d8: (a: number, b: number, c: any) => [number, number];
    readonly wasm_bindgen__convert__closures_____invoke__h7d1ae0bc4c761ece: (a: number, b: number, c: any, d: any) => void;
    readonly wasm_bindgen__convert__closures_____invoke__h6699c969a1a27194: (a: number, b: number, c: any) => void;
    readonly wasm_bindgen__convert__closures_____invoke__hdeb7cce77e97ee8d: (a: number, b: number) => void;
    readonly __wbindgen_malloc: (a: number, b: number) => number;
    readonly __wbindgen_realloc: (a: number, b: number, c: number, d: number) => number;
    readonly __wbindgen_free: (a: number, b: number, c: number) => void;
    readonly __wbindgen_exn_store: (a: number) => void;
    readonly __externref_table_alloc: () => number;
    readonly __wbindgen_externrefs: WebAssembly.Table;
    readonly __wbindgen_destroy_closure: (a: number, b: number) => void;
    readonly __externref_drop_slice: (a: number, b: number) => void;
    readonly __externref_table_dealloc: (a: number) => void;
    readonly __wbindgen_start: () => void;
}

export type SyncInitInput = BufferSource | WebAssembly.Module;

/**
 * Instantiates the given `module`, which can either be bytes or
 * a precompiled `WebAssembly.Module`.
 *
 * @param {{ module: SyncInitInput }} module - Passing `SyncInitInput` directly is deprecated.
 *
 * @returns {InitOutput}
 */
export function initSync(module: { module: SyncInitInput } | SyncInitInput): InitOutput;

/**
 * If `module_or_path` is {RequestInfo} or {URL}, makes a request and
 * for everything else, calls `WebAssembly.instantiate` directly.
 *
 * @param {{ module_or_path: InitInput | Promise<InitInput> }} module_or_path - Passing `InitInput` directly is deprecated.
 *
 * @returns {Promise<InitOutput>}
 */
export default function __wbg_init (module_or_path?: { module_or_path: InitInput | Promise<InitInput> } | InitInput | Promise<InitInput>): Promise<InitOutput>;
