// Node cannot fetch a file.

import { readFileSync } from "node:fs";
import { useModule } from "./webccl.js";

useModule(readFileSync(new URL("webccl.wasm", import.meta.url)));

export * from "./webccl.js";
