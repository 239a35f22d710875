// This tab's part in `webccl bench`. The first native rank sends it orders and inputs, and checks its outputs.
// The other side is the command's bench/pages.rs.

import { Tensor } from "./tensor.js";
import { sizeText } from "./view/dom.js";
import { plot } from "./view/plot.js";
import { showRanks } from "./view/ranks.js";
import { showRoutes } from "./view/routes.js";
import { showStatus } from "./view/status.js";

/** @import { Card } from "./cards.js" */
/** @import { CallOptions, DType, Group, Op, Stats } from "webccl" */

/**
 * @typedef {object} Case
 * @property {string} collective
 * @property {DType} dtype
 * @property {Op} op
 * @property {CallOptions["wire"]} wire
 * @property {boolean} onGpu
 * @property {number} elementBytes
 * @property {number[]} counts the elements of the input, and of the output if there is one
 * @property {number} bytes
 */

/** @typedef {{ check: Case } | { time: number } | { seconds: number } | { end: true }} Order */

const TAG = 1;
const ORDER_BYTES = 256;
const ROOT = 0;

/** @type {(group: Group, the: Case, tensors: Tensor[]) => () => Promise<Stats>} */
function callOf(group, { collective, op, wire }, tensors) {
  const [input, output] = tensors.map(({ slice }) => slice);
  const [buffers, options] = [output ? { input, output } : input, { wire }];
  async function passOn() {
    const [next, before] = [(group.rank + 1) % group.size, (group.rank + group.size - 1) % group.size];
    const [stats] = await Promise.all([group.send(input, next, 0, options), group.receive(output, before, 0, options)]);
    return stats;
  }
  /** @type {Record<string, () => Promise<Stats>>} */
  const calls = {
    "all-reduce": () => group.allReduce(buffers, op, options),
    reduce: () => group.reduce(buffers, op, ROOT, options),
    "reduce-scatter": () => group.reduceScatter(buffers, op, options),
    broadcast: () => group.broadcast(buffers, ROOT, options),
    "all-gather": () => group.allGather(buffers, options),
    gather: () => group.gather(buffers, ROOT, options),
    scatter: () => group.scatter(buffers, ROOT, options),
    "all-to-all": () => group.allToAll(buffers, options),
    barrier: () => group.barrier(),
  };
  return calls[collective] ?? passOn;
}

/** @type {(group: Group, cards: Card[]) => Promise<void>} */
export async function followBench(group, cards) {
  const leader = cards.findIndex(({ program }) => program === "bench");
  const results = cards.map(() => ({ wrong: 0 }));
  showStatus("running", `This tab is rank ${group.rank} of ${group.size}.`, "Keep it open until the benchmark ends.");
  showRanks(group, cards);

  /** @returns {Promise<Order>} */
  async function nextOrder() {
    const bytes = new Uint8Array(ORDER_BYTES);
    await group.receive(bytes, leader, TAG);
    return JSON.parse(new TextDecoder().decode(bytes));
  }

  /** @type {(the: Case) => Promise<void>} */
  async function measure(the) {
    const device = the.onGpu ? group.device : undefined;
    const tensors = the.counts.map((count) => new Tensor(device, the.dtype, count, the.elementBytes));
    const [input, result = input] = tensors;
    const [call, original] = [callOf(group, the, tensors), new Uint8Array(input.bytes.length)];
    function fill() {
      input.bytes.set(original);
      input.upload();
    }
    await group.receive(original, leader, TAG);
    fill();
    const stats = await call();
    await result.download();
    await group.send(result.bytes, leader, TAG);
    const wrong = new BigUint64Array(group.size);
    await group.allReduce(wrong);
    for (const [rank, count] of wrong.entries()) results[rank].wrong += Number(count);
    const inUse = (/** @type {Card} */ card) =>
      card.program === "page" && !the.onGpu ? { ...card, adapter: "host memory, wasm SIMD" } : card;
    showRanks(group, cards.map(inUse), results);
    // The drawing stands still, since moving it would take time from the calls.
    showRoutes(group, the.collective, stats, `${the.collective} of ${sizeText(the.bytes)}`, false);

    let order = await nextOrder();
    for (; "time" in order; order = await nextOrder()) {
      fill();
      await group.barrier();
      const start = performance.now();
      for (let left = order.time; left > 0; left--) await call();
      await group.allReduce(Float64Array.of((performance.now() - start) / 1e3 / order.time), "max");
    }
    const isInPlace = tensors.length === 1;
    if ("seconds" in order) plot(isInPlace ? "in place" : "out of place", isInPlace ? 0 : 1, the.bytes, order.seconds);
    for (const tensor of tensors) tensor.destroy();
  }

  for (let order = await nextOrder(); "check" in order; order = await nextOrder()) await measure(order.check);
  await group.close();
  const detail = `This tab was rank ${group.rank} of ${group.size}. The terminal has the full table.`;
  if (results.some(({ wrong }) => wrong > 0)) showStatus("failed", "Some results were wrong.", detail);
  else showStatus("done", "The benchmark is over, and every result was right.", detail);
}
