// workerd compiles WebAssembly only when it is imported.

import { useModule } from "./webccl.js";
import module from "./webccl.wasm";

useModule(module);

export * from "./webccl.js";
