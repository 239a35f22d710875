// webccl's own page: it joins the hub that served it, and takes part in whatever the native ranks are running.

import { join, joinElastic, WebcclError } from "webccl";
import { followBench } from "./bench.js";
import { exchangeCards } from "./cards.js";
import { runDemo, runLiveDemo } from "./demo.js";
import { find } from "./view/dom.js";
import { showInvitation } from "./view/invite.js";
import { restRoutes } from "./view/routes.js";
import { explain, logEvent, showStatus } from "./view/status.js";

const form = find("#seat");
const [nameField, button] = [/** @type {HTMLInputElement} */ (find("#seat input")), find("#seat button")];

/** @type {AbortController | undefined} */
let stay;

/** "Firefox on Android" */
function usualName() {
  const pick = (/** @type {Record<string, RegExp>} */ patterns) =>
    Object.keys(patterns).find((name) => patterns[name].test(navigator.userAgent));
  const browser = pick({ Edge: /Edg/, Firefox: /Firefox|FxiOS/, Chrome: /Chrom|CriOS/, Safari: /Safari/ });
  const system = pick({ Android: /Android/, iOS: /iPhone|iPad/, macOS: /Mac/, Windows: /Windows/, Linux: /Linux/ });
  return `${browser ?? "A tab"}${system ? ` on ${system}` : ""}`;
}

async function openDevice() {
  const adapter = await navigator.gpu?.requestAdapter().catch(() => null);
  return adapter?.requestDevice().catch(() => undefined);
}

/** @param {import("webccl").JoinOptions} options */
async function joinEitherKind(options) {
  try {
    return await join(location.href, options);
  } catch (error) {
    if (!(error instanceof WebcclError && error.message.includes("the group is elastic"))) throw error;
    return joinElastic(location.href, options);
  }
}

/** @param {AbortSignal} leaving */
async function takePart(leaving) {
  showStatus("waiting", "Starting…");
  const device = await openDevice();
  const adapter = device ? "WebGPU is ready." : "There is no WebGPU here, so this tab will use wasm SIMD.";
  showStatus("waiting", "Waiting for the other ranks…", adapter);
  /** @type {import("webccl").Group | import("webccl").Elastic | undefined} */
  let joined;
  try {
    joined = await joinEitherKind({ device, name: nameField.value, kernels: "device", signal: leaving });
    if ("sync" in joined) {
      form.hidden = false;
      await runLiveDemo(joined, leaving);
    } else {
      logEvent(`This tab joined as “${nameField.value}”.`);
      const cards = await exchangeCards(joined);
      await (cards.some(({ program }) => program === "bench") ? followBench : runDemo)(joined, cards);
      logEvent("The group has closed.");
    }
  } catch (error) {
    const group = joined && "sync" in joined ? joined.group : joined;
    if (!leaving.aborted) showFailure(error, group);
    if (!(error instanceof WebcclError)) group?.abort(error);
    await joined?.close().catch(() => {});
  }
  if (leaving.aborted) showStatus("waiting", "This tab has left.", "The other ranks go on without it.");
  restRoutes();
  device?.destroy();
}

/** @type {(error: unknown, group: import("webccl").Group | undefined) => void} */
function showFailure(error, group) {
  const sentence = explain(error, group?.roster);
  showStatus("failed", sentence, (error instanceof Error ? error.message : String(error)).split("\n")[0]);
  logEvent(sentence, true);
}

async function enter() {
  stay = new AbortController();
  [nameField.readOnly, button.textContent] = [true, "Leave"];
  await takePart(stay.signal);
  stay = undefined;
  [nameField.readOnly, button.textContent] = [false, "Join"];
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!stay) return enter();
  stay.abort();
  button.textContent = "Leaving…";
});
// A link with another token would otherwise change nothing.
addEventListener("hashchange", () => location.reload());

nameField.value = new URLSearchParams(location.search).get("name")?.slice(0, nameField.maxLength) || usualName();
if (location.hash) showInvitation(`${location.origin}${location.pathname}${location.hash}`);
enter();
