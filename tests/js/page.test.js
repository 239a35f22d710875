// webccl's own page, as its visitors see it. With SCREENSHOTS set to a folder, it leaves pictures there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { test } from "node:test";
import readCode from "jsqr";
import { folder, freePort, start, until, visit, webccl } from "./harness.js";

const LINK = /https?:\/\/\S+#\w+(?=\s)/;
const PHONE = { viewport: { width: 375, height: 740 }, deviceScaleFactor: 2, isMobile: true, colorScheme: "dark" };
const withoutWebGpu = () => delete Navigator.prototype.gpu;

const named = (link, name) => link.replace("#", `?name=${encodeURIComponent(name)}#`);
const shows = (page, text) => page.getByText(text).first().waitFor();
const column = (page, name) => page.locator(`#ranks td.${name}`).allTextContents();

async function photograph(page, name) {
  const { SCREENSHOTS } = process.env;
  if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${name}.png`, fullPage: true });
}

/** Waits until a round has ended in which exactly these ranks took part, and all got one hash. */
async function agrees(page, names) {
  await until(async () => String(await column(page, "name")) === String(names));
  const hashes = await column(page, "result");
  assert.match(hashes[0], /^[0-9a-f]{8}$/);
  assert.equal(new Set(hashes).size, 1);
  await shows(page, "All ranks hold the same bits");
}

/** An environment in which the system's way to open a link only notes it down. */
function withFakeBrowser(context) {
  const path = folder(context);
  for (const name of ["xdg-open", "open"]) {
    writeFileSync(`${path}/${name}`, `#!/bin/sh\necho "$1" >"${path}/link"`, { mode: 0o755 });
  }
  const opened = () => until(() => existsSync(`${path}/link`) && readFileSync(`${path}/link`, "utf8").trim());
  return { env: { ...process.env, PATH: `${path}:${process.env.PATH}` }, opened };
}

test("tabs join, run, lose a peer and rejoin", async (context) => {
  const { env, opened } = withFakeBrowser(context);
  const demo = webccl(context, "demo --ranks 2 --open", { env });
  const link = await demo.says(LINK);
  const page = await visit(context, await opened(), { viewport: { width: 1200, height: 800 } });
  const first = ["Native 0", "Native 1", await page.getByLabel("name").inputValue()];
  await agrees(page, first);
  assert.match((await column(page, "adapter"))[2], /WebGPU/);
  assert.ok(await page.locator("#invite").isHidden());

  const hostile = `<img src=x onerror="alert(1)">`;
  const phone = await visit(context, named(link, hostile), PHONE, withoutWebGpu);
  await agrees(page, [...first, hostile]);
  await agrees(phone, [...first, hostile]);
  assert.equal(await page.locator("main img").count(), 0);
  assert.equal((await column(page, "adapter"))[3], "wasm SIMD (no WebGPU)");
  assert.deepEqual((await column(page, "link")).slice(1), ["Loopback", "This tab", "Via the hub"]);
  const ring = page.locator("figure", { hasText: "ring" });
  await ring.getByRole("img", { name: /^0 sends to 1, .*2 sends to \d.*3 sends to \d/ }).waitFor();
  await until(async () => (await phone.locator("#speed tbody tr").count()) === 10);
  assert.equal(await phone.locator("figure", { hasText: "double-tree" }).getByRole("img").count(), 2);
  assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  await photograph(page, "desktop");
  await photograph(phone, "phone");

  await phone.close();
  await shows(page, `“${hostile}” is gone`);
  await agrees(page, first);
  await demo.says(/is gone; the group has 3 ranks/);
  const again = await visit(context, named(link, "Back again"), PHONE, withoutWebGpu);
  await agrees(page, [...first, "Back again"]);

  // By keyboard alone: leave, take another name, and join.
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await shows(page, "This tab has left.");
  await agrees(again, [first[0], first[1], "Back again"]);
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.type("Renamed\n");
  await agrees(page, [first[0], first[1], "Back again", "Renamed"]);

  demo.child.kill();
  await shows(page, "The hub has stopped");
  await photograph(page, "failed");
});

test("a lost rank and a wrong link are told in plain words", async (context) => {
  const link = await webccl(context, "serve --ranks 2").says(LINK);
  const stranger = await visit(context, `${link}0`);
  await shows(stranger, "This tab could not join.");
  await shows(stranger, "the token is wrong");

  const sizes = Array(1000).fill("1K").join();
  const bench = webccl(context, `bench all-reduce --bytes 32,64K,${sizes}`, {
    env: { ...process.env, WEBCCL_URL: link },
  });
  const page = await visit(context, link);
  await until(async () => (await page.locator("#speed tbody tr").count()) === 6);
  await shows(page, "Every rank's result is right");
  await photograph(page, "bench");
  bench.child.kill("SIGKILL");
  await shows(page, /“.+” \(rank \d\) was closed or stopped answering\./);
});

/** Serves the hub at `hubPort` over TLS, under /team/, as a reverse proxy would. */
async function startProxy(context, hubPort) {
  const path = folder(context);
  const generate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert";
  execFileSync("openssl", generate.split(" "), { cwd: path, stdio: "pipe" });
  const proxy = createServer({ key: readFileSync(`${path}/key`), cert: readFileSync(`${path}/cert`) });
  const inner = ({ url }) => (url.startsWith("/team/") ? url.slice("/team".length) : "/outside/the/path");
  proxy.on("request", (asked, answer) => {
    request({ host: "127.0.0.1", port: hubPort, path: inner(asked), headers: asked.headers }, (reply) =>
      reply.pipe(answer.writeHead(reply.statusCode, reply.headers)),
    ).end();
  });
  proxy.on("upgrade", (asked, outside) => {
    const inside = connect(hubPort, "127.0.0.1");
    const headers = Object.entries(asked.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    inside.write(`GET ${inner(asked)} HTTP/1.1\r\n${headers.join("")}\r\n`);
    for (const socket of [inside, outside]) socket.on("error", () => {}).setNoDelay();
    outside.pipe(inside).pipe(outside);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  context.after(() => proxy.close().unref());
  return proxy.address().port;
}

test("tabs join by wss under a proxy's path", async (context) => {
  const port = await freePort();
  const address = `https://127.0.0.1:${await startProxy(context, port)}/team/`;
  const demo = webccl(context, `demo --ranks 1 --tabs 2 --listen 127.0.0.1:${port} --public-url ${address}`);
  const link = await demo.says(LINK);
  assert.ok(link.startsWith(address));
  const pages = [await visit(context, link), await visit(context, link, {}, withoutWebGpu)];
  for (const page of pages) await shows(page, "All ranks hold the same, right bits.");
  assert.deepEqual(await demo.exited, [0, null]);
  await photograph(pages[0], "done");
});

/** The text in a QR code, given as rows of whether each module is dark. */
function decode(rows) {
  const wide = rows.map((row) => row.flatMap((isDark) => Array(4 * 4).fill(isDark ? 0 : 255)));
  const pixels = Uint8ClampedArray.from(wide.flatMap((row) => Array(4).fill(row)).flat());
  return readCode(pixels, 4 * rows[0].length, 4 * rows.length, { inversionAttempts: "dontInvert" })?.data;
}

test("the terminal and the page show a link for other devices as a QR code", async (context) => {
  const { env, opened } = withFakeBrowser(context);
  // Nothing dials the public address. `script` gives the command a terminal.
  const line = `exec "$WEBCCL" demo --ranks 1 --open --public-url https://hub.example/team/`;
  const demo = start(context, "script", ["-qec", line, "/dev/null"], { env });
  const link = await demo.says(LINK);
  await demo.says(/Ctrl-C/);
  const lines = [...demo.output.matchAll(/231m([ ▀▄█]+)/g)].map(([, blocks]) => [...blocks]);
  const halves = (blocks) => ["▀█", "▄█"].map((dark) => blocks.map((block) => dark.includes(block)));
  assert.equal(decode(lines.flatMap(halves)), link);

  const page = await visit(context, await opened(), PHONE);
  const code = page.getByRole("img", { name: "QR code" });
  const rows = await code.evaluate(({ viewBox, lastChild: path }) => {
    const middles = Array.from({ length: viewBox.baseVal.width }, (_, index) => index + 0.5);
    return middles.map((y) => middles.map((x) => path.isPointInFill(new DOMPoint(x, y))));
  });
  assert.equal(decode(rows), link);
  await photograph(page, "invitation");
  demo.child.stdin.write("\x03");
  await demo.exited;
});
