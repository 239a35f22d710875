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
 * What `elastic.js` wraps.
 */
export class ElasticHandle {
    private constructor();
    free(): void;
    [Symbol.dispose](): void;
    allReduce(input: BufferHandle, output: BufferHandle | null | undefined, _arguments: object, options: object): Promise<any>;
    /**
     * Drops the running call, if there is one, which takes this rank out of the group.
     */
    cancel(): void;
    group(): GroupHandle;
    setDeadline(milliseconds: any): void;
    steps(): number;
    sync(state: BufferHandle): Promise<any>;
}

/**
 * What `group.js` wraps.
 */
export class GroupHandle {
    private constructor();
    free(): void;
    [Symbol.dispose](): void;
    abort(cause: string): void;
    algorithm(): any;
    call(collective: string, input: BufferHandle, output: BufferHandle | null | undefined, _arguments: object, options: object): Promise<any>;
    close(): Promise<any>;
    links(): any;
    members(): any;
    rank(): number;
    recover(): Promise<any>;
    roster(): any;
    routes(collective: string, algorithm: string, channels: number, arrangement: number): any;
    setDeadline(milliseconds: any): void;
    size(): number;
    split(colour: number, key: number): Promise<any>;
    subgroup(name: string, ranks: any): GroupHandle;
    /**
     * In milliseconds: for each rank, for it and for its link.
     */
    waits(): Float64Array;
}

/**
 * Joins the hub at `url`, unless `stopped` resolves first. It gives a `GroupHandle` or an `ElasticHandle`.
 */
export function join(url: string, is_elastic: boolean, options: object, stopped: Promise<any>): Promise<any>;

/**
 * A millisecond, for `stages.js`, whose own timers would be slowed down in a hidden tab.
 */
export function pause(): Promise<any>;

export type InitInput = RequestInfo | URL | Response | BufferSource | WebAssembly.Module;

export interface InitOutput {
    readonly memory: WebAssembly.Memory;
    readonly __wbg_bufferhandle_free: (a: number, b: number) => void;
    readonly __wbg_devicehandle_free: (a: number, b: number) => void;
    readonly __wbg_elastichandle_free: (a: number, b: number) => void;
    readonly __wbg_grouphandle_free: (a: number, b: number) => void;
    readonly bufferhandle_array: (a: number, b: number, c: any, d: number) => number;
    readonly bufferhandle_gpu: (a: number, b: number, c: number, d: any, e: number, f: number, g: number, h: number, i: number) => number;
    readonly bufferhandle_list: (a: number, b: number) => number;
    readonly bufferhandle_refused: (a: number, b: number) => number;
    readonly devicehandle_new: (a: any) => number;
    readonly elastichandle_allReduce: (a: number, b: number, c: number, d: any, e: any) => any;
    readonly elastichandle_cancel: (a: number) => void;
    readonly elastichandle_group: (a: number) => number;
    readonly elastichandle_setDeadline: (a: number, b: any) => [number, number];
    readonly elastichandle_steps: (a: number) => number;
    readonly elastichandle_sync: (a: number, b: number) => any;
    readonly grouphandle_abort: (a: number, b: number, c: number) => void;
    readonly grouphandle_algorithm: (a: number) => any;
    readonly grouphandle_call: (a: number, b: number, c: number, d: number, e: number, f: any, g: any) => any;
    readonly grouphandle_close: (a: number) => any;
    readonly grouphandle_links: (a: number) => any;
    readonly grouphandle_members: (a: number) => any;
    readonly grouphandle_rank: (a: number) => number;
    readonly grouphandle_recover: (a: number) => any;
    readonly grouphandle_roster: (a: number) => any;
    readonly grouphandle_routes: (a: number, b: number, c: number, d: number, e: number, f: number, g: number) => any;
    readonly grouphandle_setDeadline: (a: number, b: any) => [number, number];
    readonly grouphandle_size: (a: number) => number;
    readonly grouphandle_split: (a: number, b: number, c: number) => any;
    readonly grouphandle_subgroup: (a: number, b: number, c: number, d: any) => [number, number, number];
    readonly grouphandle_waits: (a: number) => [number, number];
    readonly join: (a: number, b: number, c: number, d: any, e: any) => any;
    readonly pause: () => any;
    readonly wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___js_sys_aec10a59fdf1dce2___Function_fn_wasm_bindgen_5104ebe3656ec90a___JsValue_____wasm_bindgen_5104ebe3656ec90a___sys__Undefined___js_sys_aec10a59fdf1dce2___Function_fn_wasm_bindgen_5104ebe3656ec90a___JsValue_____wasm_bindgen_5104ebe3656ec90a___sys__Undefined_______true_: (a: number, b: number, c: any, d: any) => void;
    readonly wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___wasm_bindgen_5104ebe3656ec90a___JsValue__core_641134fb57596b42___result__Result_____wasm_bindgen_5104ebe3656ec90a___JsError___true_: (a: number, b: number, c: any) => [number, number];
    readonly wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___web_sys_fa8a98cf5647a0c3___features__gen_MessageEvent__MessageEvent______true_: (a: number, b: number, c: any) => void;
    readonly wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke___js_sys_aec10a59fdf1dce2___Promise__true_: (a: number, b: number) => any;
    readonly wasm_bindgen_5104ebe3656ec90a___convert__closures_____invoke_______true_: (a: number, b: number) => void;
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
