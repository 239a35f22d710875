// What the scripts here share. The Rust suite runs them, and names the programs in WEBCCL and CHROMIUM.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

/** Longer than anything should take on a busy machine. */
export const HANG = 120_000;

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--enable-unsafe-webgpu", "--disable-quic"],
});
after(() => browser.close());

/** Opens a page that lasts until the test ends. An uncaught error in it fails the test. */
export async function visit(test, url, options = {}, prepare = () => {}) {
  const context = await browser.newContext({ ignoreHTTPSErrors: true, ...options });
  const [page, errors] = [await context.newPage(), []];
  page.setDefaultTimeout(HANG);
  page.on("pageerror", (error) => errors.push(error));
  test.after(async () => {
    await context.close();
    if (errors.length > 0) throw errors[0];
  });
  await page.addInitScript(prepare);
  await page.goto(url);
  return page;
}

export async function until(check, describe = () => String(check)) {
  for (const start = Date.now(); Date.now() - start < HANG; await sleep(50)) {
    const found = await check();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${describe()}`);
}

/** Starts a program that lasts until the test ends. */
export function start(test, program, parameters, options = {}) {
  const child = spawn(program, parameters, options);
  const running = { child, output: "", exited: once(child, "exit") };
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      running.output += text;
    });
  }
  running.says = (pattern) =>
    until(
      () => pattern.exec(running.output)?.[0],
      () => `${pattern} in:\n${running.output}`,
    );
  test.after(() => child.kill());
  return running;
}

export const webccl = (test, line, options) => start(test, process.env.WEBCCL, line.split(" "), options);

export function folder(test) {
  const path = mkdtempSync(join(tmpdir(), "webccl-"));
  test.after(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** The name and the code of each JavaScript sample in the manual and the READMEs. */
export function samples() {
  const root = `${import.meta.dirname}/../..`;
  const pages = readdirSync(`${root}/docs`).filter((name) => name.endsWith(".md"));
  return ["README.md", "www/pkg/README.md", ...pages.map((name) => `docs/${name}`)].flatMap((page) => {
    const blocks = readFileSync(`${root}/${page}`, "utf8").matchAll(/```js\n(.*?)```/gs);
    return [...blocks].map(([, code], index) => [`${page}, sample ${index + 1}`, code]);
  });
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
