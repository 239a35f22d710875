// The table of ranks, and whether their results agree.

import { counted, find, html, svg } from "./dom.js";

/** @typedef {{ wrong: number, hash?: number }} Result */

/** @type {Record<import("webccl").LinkKind, string>} */
const LINKS = { loopback: "Loopback", network: "Network", relayed: "Via the hub" };

/** @type {(group: import("webccl").Group, cards: import("../cards.js").Card[], results?: Result[]) => void} */
export function showRanks(group, cards, results = []) {
  const { links, roster } = group;
  const rows = cards.map(({ adapter }, rank) => {
    const [isMine, link] = [rank === group.rank, links[rank]];
    return html(
      "tr",
      { class: isMine ? "mine" : "" },
      html("td", { class: "rank" }, html("span", {}, String(rank))),
      html("td", { class: "name" }, html("bdi", {}, roster[rank].name)),
      html("td", { class: "adapter" }, adapter),
      html("td", { class: "link" }, link ? LINKS[link] : "This tab"),
      resultCell(results[rank]),
    );
  });
  find("#ranks tbody").replaceChildren(...rows);
  find("#ranks").hidden = false;

  const [verdict, isRight] = [find("#verdict"), agree(results)];
  verdict.hidden = results.length === 0;
  verdict.classList.toggle("bad", !isRight);
  verdict.textContent = isRight ? `✓ ${rightText(results)}` : "✗ The results are wrong or differ";
}

/** @type {(results: Result[]) => boolean} */
export const agree = (results) => results.every(({ wrong, hash }) => wrong === 0 && hash === results[0].hash);

/** @type {(results: Result[]) => string} */
const rightText = (results) =>
  results[0]?.hash === undefined ? "Every rank's result is right" : "All ranks hold the same bits";

/** @type {(result: Result | undefined) => Element} */
function resultCell(result) {
  if (result?.wrong) return html("td", { class: "result bad" }, counted(result.wrong, "wrong value"));
  if (result?.hash === undefined) return html("td", { class: "result" }, result ? "right" : "");
  const digits = result.hash.toString(16).padStart(8, "0");
  // A colour for each digit, so that equal hashes show at a glance.
  const stripes = [...digits].map((digit, index) =>
    svg("rect", { x: 9 * index, width: 8, height: 16, rx: 2, fill: `hsl(${parseInt(digit, 16) * 22.5} 60% 58%)` }),
  );
  return html(
    "td",
    { class: "result" },
    svg("svg", { viewBox: "0 0 72 16", "aria-hidden": "true" }, ...stripes),
    digits,
  );
}
