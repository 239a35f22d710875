// The tarball from `npm pack`, in a fresh Vite project outside the checkout.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { folder, freePort, HANG, samples, start, visit, webccl } from "./harness.js";

test("the package", async (context) => {
  const cwd = folder(context);
  function run(program, ...parameters) {
    const { status, stdout, stderr } = spawnSync(program, parameters, { cwd, encoding: "utf8", timeout: 3 * HANG });
    assert.equal(status, 0, `${program} ${parameters.join(" ")}\n${stdout}\n${stderr}`);
    return stdout.trim();
  }
  cpSync(`${import.meta.dirname}/project`, cwd, { recursive: true });
  const [, sample] = samples().find(([, code]) => code.includes("tf."));
  writeFileSync(
    `${cwd}/sample.js`,
    `export async function average(tf, group, gradient) { ${sample} return tensorRef; }`,
  );
  const tarball = run("npm", "pack", "--silent", `${import.meta.dirname}/../../www/pkg`);
  run("npm", "install", "--no-audit", "--no-fund", `./${tarball}`);

  await context.test("passes tsc --strict", () => {
    run("node_modules/.bin/tsc", "--strict");
    // TensorFlow.js's own declarations need skipLibCheck. These must not, nor need any for WebGPU.
    run("node_modules/.bin/tsc", "--strict", "--noEmit", "--ignoreConfig", "--module", "nodenext", "types.ts");
  });

  run("node_modules/.bin/vite", "build");
  for (const command of ["preview", "dev"]) {
    await context.test(`all-reduces GPU buffers with a Worker under vite ${command}`, async (context) => {
      const port = await freePort();
      const origin = `http://127.0.0.1:${port}`;
      const parameters = [command, "--host", "127.0.0.1", "--port", port, "--strictPort"];
      await start(context, "node_modules/.bin/vite", parameters, { cwd }).says(/Local/);
      const hub = webccl(context, `serve --ranks 2 --allow-origin ${origin}`);
      const page = await visit(context, `${origin}/#${await hub.says(/http:\S+(?=\n)/)}`);
      const results = JSON.parse(await page.locator("output").textContent());
      assert.deepEqual(results, {
        patched: [],
        own: [11, 22, 33, 44],
        reducedOn: "device",
        tensor: [10.5, 22, 34.5, 48],
        worker: [10.5, 22, 34.5, 48],
      });
      assert.deepEqual(await hub.exited, [0, null]);
    });
  }

  await context.test("is imported by name in Node, and explains a failure to join", async (context) => {
    const link = await webccl(context, "serve --ranks 2").says(/http:\S+(?=\n)/);
    const [port, attempts] = [await freePort(), "attempts.js"];
    const lines = run("node", attempts, link, `http://127.0.0.1:${port}/#token`).split("\n");
    const expected = [
      /^TimeoutError/,
      /^WebcclError Setup .*nothing listens there/,
      /^WebcclError Setup .*plain text stays on this machine/,
      /^WebcclError Setup .*`rank` must be a whole number/,
      /^TypeError .*cannot have "devise"/,
      /^3$/,
    ];
    assert.equal(lines.length, expected.length);
    for (const [index, line] of lines.entries()) assert.match(line, expected[index]);
  });
});
