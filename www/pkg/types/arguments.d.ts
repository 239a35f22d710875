export type DType = "f16" | "bf16" | "f32" | "f64" | "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" | "bool";
export type Slice = {
    buffer: GPUBuffer | ArrayBufferView;
    dtype: DType;
    /**
     * The first element of a GPUBuffer.
     */
    offset?: number;
    /**
     * Its elements. By default all that follow.
     */
    count?: number;
    /**
     * Its device. By default the one given to `join`.
     */
    device?: GPUDevice;
};
export type Buffer = ArrayBufferView | Slice | (ArrayBufferView | Slice)[];
export type Buffers = Buffer | {
    input: Buffer;
    output: Buffer;
};
export type Op = "sum" | "prod" | "min" | "max" | "avg" | "and" | "or" | "xor" | {
    scale: number;
} | {
    name: string;
    wgsl: string;
};
export type Algorithm = "ring" | "double-tree" | "recursive-doubling" | "halving-doubling" | "direct" | "hierarchical" | "circulant" | "binomial" | "chain" | "scatter-all-gather" | "split-binary-tree" | "pairwise" | "dissemination";
export type CallOptions = {
    /**
     * Fails the group, and rejects the call with the signal's reason.
     */
    signal?: AbortSignal;
    /**
     * The milliseconds that the call may take.
     */
    deadline?: number;
    /**
     * Lossy compression of floats. All ranks must name the same.
     */
    wire?: "exact" | "bf16" | "int8";
    algorithm?: Algorithm;
    /**
     * The number of rings.
     */
    channels?: number;
    /**
     * Multiplies a sum of floats once, as the operation `{ scale }` does.
     */
    scale?: number;
    /**
     * The elements in each rank's share. For allToAll, those sent to each rank.
     */
    counts?: number[];
    /**
     * For allToAll, the elements received from each rank.
     */
    receiveCounts?: number[];
};
export type Arguments = {
    op?: Op;
    root?: number;
    peer?: number | null;
    tag?: number;
};
