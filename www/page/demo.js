// This tab's part in `webccl demo`. It makes the same calls as the native ranks, in the command's demo folder.

import { WebcclError } from "webccl";
import { exchangeCards } from "./cards.js";
import { Tensor } from "./tensor.js";
import { counted, sizeText } from "./view/dom.js";
import { clearPlot, plot } from "./view/plot.js";
import { agree, showRanks } from "./view/ranks.js";
import { clearRoutes, seriesOf, showRoutes } from "./view/routes.js";
import { explain, logEvent, showStatus } from "./view/status.js";

/** @import { Card } from "./cards.js" */
/** @import { Algorithm, Elastic, Group, Member } from "webccl" */

const COUNTS = [251, 2003, 16_001, 128_021, 1_000_003];
const REPORT_FIELDS = 4;
/** The errors after which an elastic group goes on. */
const PASSING = ["RankLost", "RankFailed", "ClosedEarly", "LinkLost", "Deadline", "Mismatch"];

/** @type {(group: Group) => { algorithm: Algorithm, count: number }[]} */
function roundsOf(group) {
  /** @type {Algorithm[]} */
  const algorithms = group.algorithm ? [group.algorithm] : ["ring", "double-tree"];
  return algorithms.flatMap((algorithm) => COUNTS.map((count) => ({ algorithm, count })));
}

/** @type {(rank: number, index: number) => number} */
function input(rank, index) {
  const mixed = Math.imul(index ^ Math.imul(rank + 1, 0x9e3779b9), 0x85ebca6b);
  return Math.fround(Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35)) / 2 ** 31;
}

/** @type {(size: number, sums: Float32Array) => { wrong: number, hash: number }} */
function check(size, sums) {
  let [wrong, hash] = [0, 0x811c9dc5];
  const words = new Uint32Array(sums.buffer);
  for (let index = 0; index < sums.length; index++) {
    let exact = 0;
    for (let rank = 0; rank < size; rank++) exact += input(rank, index);
    if (!(Math.abs(sums[index] - exact) <= size * size * 2 ** -24)) wrong++;
    hash = Math.imul(hash ^ words[index], 0x01000193);
  }
  return { wrong, hash };
}

/**
 * Sums, checks, times and shows one buffer. Resolves to whether all ranks hold the same, right bits.
 * @type {(group: Group, cards: Card[], round: { algorithm: Algorithm, count: number }) => Promise<boolean>}
 */
async function play(group, cards, { algorithm, count }) {
  const tensor = new Tensor(group.device, "f32", count, 4);
  try {
    const values = new Float32Array(tensor.bytes.buffer);
    for (let index = 0; index < count; index++) values[index] = input(group.rank, index);
    tensor.upload();
    const stats = await group.allReduce(tensor.slice, "sum", { algorithm });
    showRoutes(group, "all-reduce", stats, `Summing ${sizeText(4 * count)} from each rank`);
    await tensor.download();
    const { wrong, hash } = check(group.size, values);

    await group.barrier();
    const start = performance.now();
    await group.allReduce(tensor.slice, "sum", { algorithm });
    const report = Uint32Array.of(Number(stats.reducedOn === "device"), wrong, hash, 1e3 * (performance.now() - start));
    const reports = new Uint32Array(group.size * REPORT_FIELDS);
    await group.allGather({ input: report, output: reports });

    const results = cards.map((_, rank) => {
      const [, wrong, hash, microseconds] = reports.subarray(rank * REPORT_FIELDS);
      return { wrong, hash, seconds: microseconds / 1e6 };
    });
    showRanks(group, cards, results);
    plot(algorithm, seriesOf(algorithm), 4 * count, Math.max(...results.map(({ seconds }) => seconds)));
    return agree(results);
  } finally {
    tensor.destroy();
  }
}

/** @type {(group: Group, cards: Card[]) => Promise<void>} */
export async function runDemo(group, cards) {
  showStatus("running", `This tab is rank ${group.rank} of ${group.size}.`, "The ranks are summing their buffers.");
  showRanks(group, cards);
  let allAgree = true;
  for (const round of roundsOf(group)) if (!(await play(group, cards, round))) allAgree = false;
  await group.close();
  const detail = `This tab was rank ${group.rank} of ${group.size}. The demo is over.`;
  if (allAgree) showStatus("done", "All ranks hold the same, right bits.", detail);
  else showStatus("failed", "The ranks' results are wrong or differ.", detail);
}

/** @type {(before: readonly Member[], group: Group) => void} */
function showChanges(before, { roster, rank, size }) {
  const notIn = (/** @type {readonly Member[]} */ members) => (/** @type {Member} */ member) =>
    !members.some(({ id }) => id === member.id);
  const [left, joined] = [before.filter(notIn(roster)), roster.filter(notIn(before))];
  if (left.length + joined.length === 0) return;
  for (const { name } of left) logEvent(`“${name}” is gone. The others go on.`);
  if (before.length === 0) logEvent(`This tab joined as “${roster[rank].name}”.`);
  else for (const { name } of joined) logEvent(`“${name}” joined.`);
  clearRoutes();
  clearPlot();
  const detail = `This tab is rank ${rank}. Open the link in more tabs, or close some: the group goes on.`;
  showStatus("running", `${counted(size, "rank")} are summing their buffers.`, detail);
}

/**
 * Plays round after round, with whoever is there.
 * @type {(elastic: Elastic, leaving: AbortSignal) => Promise<void>}
 */
export async function runLiveDemo(elastic, leaving) {
  const turn = new Uint32Array(1);
  /** @type {readonly Member[]} */
  let roster = [];
  while (!leaving.aborted) {
    try {
      await elastic.sync(turn);
      const [{ group }, number] = [elastic, turn[0]++];
      showChanges(roster, group);
      roster = group.roster;
      const [cards, rounds] = [await exchangeCards(group), roundsOf(group)];
      const isRight = await play(group, cards, rounds[number % rounds.length]);
      if (!isRight) logEvent("The ranks' results were wrong or differed.", true);
    } catch (error) {
      if (!(error instanceof WebcclError) || !PASSING.includes(error.kind)) throw error;
      if (error.kind === "RankFailed" && error.rank === elastic.rank) throw error;
      if (error.kind !== "ClosedEarly") logEvent(explain(error, roster), true);
    }
  }
  await elastic.close();
  logEvent("This tab left.");
}
