// The JavaScript samples of the README and the manual. package.test.js runs the one that needs TensorFlow.js.

import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { folder, samples, start, visit, webccl } from "./harness.js";

/** What a sample may use without making it. */
const NAMES = `
import * as webccl from "webccl";
const device = await (await navigator.gpu.requestAdapter()).requestDevice();
const [float32Array, values, weights] = [0, 1, 2].map(() => new Float32Array(8).fill(1));
const gpuBuffer = device.createBuffer({ size: 32, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
const [compute, apply] = [(weights) => weights.slice(), (weights, gradient) => weights.set(gradient)];
Object.assign(globalThis, webccl, { device, float32Array, values, weights, gpuBuffer, compute, apply, url: location.href });
`;

for (const [name, code] of samples().filter(([, code]) => !code.includes("tf."))) {
  test(name, async (context) => {
    const cwd = folder(context);
    writeFileSync(`${cwd}/rank.mjs`, code);
    if (code.startsWith("// rank.mjs")) {
      mkdirSync(`${cwd}/node_modules`);
      symlinkSync(`${import.meta.dirname}/../../www/pkg`, `${cwd}/node_modules/webccl`);
      const ranks = start(context, process.env.WEBCCL, ["run", "-n", 2, "--", process.execPath, "rank.mjs"], { cwd });
      await ranks.says(/rank 1 of 2: 2,4,6/);
      assert.deepEqual(await ranks.exited, [0, null], ranks.output);
      return;
    }
    const joining = code.includes("await join") ? "" : "globalThis.group = await join(url, { device });";
    writeFileSync(
      `${cwd}/index.html`,
      `<script type="importmap">{ "imports": { "webccl": "./webccl/webccl.js" } }</script>
      <script type="module">${NAMES} ${joining} document.title = await import("./rank.mjs").then(() => "ran", String);</script>`,
    );
    const url = await webccl(context, `serve --ranks 2 --page ${cwd}`).says(/http:\S+(?=\n)/);
    for (const page of await Promise.all([visit(context, url), visit(context, url)])) {
      assert.equal(await (await page.waitForFunction(() => document.title)).jsonValue(), "ran");
    }
  });
}
