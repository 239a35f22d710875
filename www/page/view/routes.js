// Draws who sends to whom, from the same schedules that the ranks follow.

import { routes } from "webccl";
import { colourOf, find, html, svg } from "./dom.js";

/** @typedef {import("webccl").Group} Group */
/** @typedef {{ root: number, sends: [from: number, to: number][] }} Lane */
/** @typedef {[x: number, y: number]} Point */

const SIDE = 200;
const MARGIN = 20;

/** @type {Map<string, { channels: number, figure: Element }>} */
const figures = new Map();

export function clearRoutes() {
  figures.clear();
  find("#drawings").replaceChildren();
}

/**
 * Marks an algorithm as the one in use, and draws it if it is new.
 * @type {(group: Group, collective: string, stats: { algorithm: string, channels: number }, caption: string, moves?: boolean) => void}
 */
export function showRoutes(group, collective, { algorithm, channels }, caption, moves = true) {
  if (figures.get(algorithm)?.channels !== channels) {
    const lanes = /** @type {Lane[]} */ (routes(collective, algorithm, group.size, channels));
    if (lanes.length === 0) return restRoutes(caption);
    const figure = draw(group, algorithm, lanes, channels);
    figures.get(algorithm)?.figure.remove();
    figures.set(algorithm, { channels, figure });
    find("#drawings").append(figure);
  }
  for (const [name, { figure }] of figures) figure.classList.toggle("active", name === algorithm);
  find("#drawings").classList.toggle("moving", moves);
  find("#call").textContent = caption;
  find("#routes").hidden = false;
}

/** @type {(caption?: string) => void} */
export function restRoutes(caption = "") {
  for (const { figure } of figures.values()) figure.classList.remove("active");
  find("#call").textContent = caption;
}

/** @type {string[]} */
const algorithms = ["ring", "double-tree"];

/**
 * An algorithm keeps its colour, here and in the plot.
 * @type {(algorithm: string) => number}
 */
export function seriesOf(algorithm) {
  if (!algorithms.includes(algorithm)) algorithms.push(algorithm);
  return algorithms.indexOf(algorithm);
}

/** @type {(group: Group, algorithm: string, lanes: Lane[], channels: number) => Element} */
function draw(group, algorithm, lanes, channels) {
  const pictures = /tree|binomial/.test(algorithm)
    ? lanes.map((lane) => picture(group, lane.sends, asTree(lane, group.size), false))
    : [
        picture(
          group,
          lanes.flatMap((lane) => lane.sends),
          asCircle(group.size),
          true,
        ),
      ];
  const series = seriesOf(algorithm);
  return html(
    "figure",
    { style: `order: ${series}` },
    html("div", { style: colourOf(series) }, ...pictures),
    html("figcaption", {}, channels > 1 ? `${algorithm}, ${channels} channels` : algorithm),
  );
}

/** @type {(size: number) => Point[]} */
function asCircle(size) {
  const radius = size === 1 ? 0 : SIDE / 2 - MARGIN;
  return Array.from({ length: size }, (_, rank) => {
    const angle = (2 * Math.PI * rank) / size;
    return [SIDE / 2 + radius * Math.sin(angle), SIDE / 2 - radius * Math.cos(angle)];
  });
}

/**
 * Each rank gets a column of its own, between its first child and its others.
 * @type {(lane: Lane, size: number) => Point[]}
 */
function asTree({ root, sends }, size) {
  /** @type {Map<number, number>} */
  const depths = new Map();
  /** @type {(rank: number, depth: number) => number[]} */
  function inOrder(rank, depth) {
    if (depths.has(rank)) return [];
    depths.set(rank, depth);
    const neighbours = new Set(sends.filter((ends) => ends.includes(rank)).flat());
    const children = [...neighbours].filter((other) => !depths.has(other));
    const [first = [], ...others] = children.map((child) => inOrder(child, depth + 1));
    return [...first, rank, ...others.flat()];
  }
  const order = [root, ...Array(size).keys()].flatMap((rank) => inOrder(rank, 0));
  /** @type {(index: number, last: number) => number} */
  const spread = (index, last) => SIDE / 2 + (index - last / 2) * Math.min((SIDE - 2 * MARGIN) / last, 80);
  const deepest = Math.max(...depths.values());
  return Array.from({ length: size }, (_, rank) => [
    spread(order.indexOf(rank), size - 1),
    spread(depths.get(rank) ?? 0, deepest),
  ]);
}

/** @type {(group: Group, sends: Lane["sends"], points: Point[], isCircle: boolean) => Element} */
function picture({ rank: mine, size, roster }, sends, points, isCircle) {
  const pairs = [...new Map(sends.map((ends) => [String(ends), ends])).values()];
  const paths = pairs.map(([from, to]) => {
    const [[x, y], [toX, toY]] = [points[from], points[to]];
    // A route to the next rank follows the circle.
    const isArc = isCircle && to === (from + 1) % size;
    const radius = SIDE / 2 - MARGIN;
    return `M${x} ${y}${isArc ? `A${radius} ${radius} 0 0 1 ` : "L"}${toX} ${toY}`;
  });
  const radius = Math.min(13, 130 / size + 2);
  const nodes = points.map(([x, y], rank) =>
    svg(
      "g",
      { class: rank === mine ? "node mine" : "node", transform: `translate(${x} ${y})`, "font-size": radius },
      svg("title", {}, roster[rank].name),
      svg("circle", { r: radius }),
      svg("text", {}, String(rank)),
    ),
  );
  const label = pairs.map(([from, to]) => `${from} sends to ${to}`).join(", ") || "One rank, alone";
  return svg(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, role: "img", "aria-label": label },
    svg("path", { class: "route", d: paths.join("") }),
    svg("path", { class: "flow", d: paths.join("") }),
    ...nodes,
  );
}
