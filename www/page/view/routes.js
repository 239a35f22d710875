// Draws who sends to whom, from the same schedules that the ranks follow.

import { colourOf, find, html, svg } from "./dom.js";

/** @import { Group, Stats } from "webccl" */
/** @typedef {NonNullable<ReturnType<Group["routes"]>>} Routes */
/** @typedef {Routes["lanes"][0]} Lane */
/** @typedef {[x: number, y: number]} Point */

const SIDE = 200;
const MARGIN = 20;

/** @type {Map<string, { variant: string, figure: Element }>} */
const figures = new Map();

export function clearRoutes() {
  figures.clear();
  find("#drawings").replaceChildren();
}

/**
 * Marks an algorithm as the one in use, and draws it if it is new.
 * @type {(group: Group, collective: string, stats: Stats, caption: string, moves?: boolean) => void}
 */
export function showRoutes(group, collective, stats, caption, moves = true) {
  const [{ algorithm }, variant] = [stats, `${stats.channels} ${stats.arrangement}`];
  if (figures.get(algorithm)?.variant !== variant) {
    const routes = group.routes(collective, stats);
    if (!routes) return restRoutes(caption);
    const figure = draw(group, stats, routes);
    figures.get(algorithm)?.figure.remove();
    figures.set(algorithm, { variant, figure });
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

/** @type {(group: Group, stats: Stats, routes: Routes) => Element} */
function draw(group, { algorithm, channels }, { core, lanes }) {
  const allSends = lanes.flatMap((lane) => lane.sends);
  const pictures = /tree|binomial/.test(algorithm)
    ? lanes.map((lane) => picture(group, lane.sends, asTree(lane, group.size), []))
    : [picture(group, allSends, asCircle(core, allSends, group.size), core)];
  const [series, leaves] = [seriesOf(algorithm), group.size - core.length];
  const remarks = [channels > 1 && `${channels} channels`, leaves > 0 && `${leaves} ${leaves > 1 ? "leaves" : "leaf"}`];
  return html(
    "figure",
    { style: `order: ${series}` },
    html("div", { style: colourOf(series) }, ...pictures),
    html("figcaption", {}, [algorithm, ...remarks.filter(Boolean)].join(", ")),
  );
}

/**
 * The core stands in a circle, and each leaf outside it, by its parent.
 * @type {(core: number[], sends: Lane["sends"], size: number) => Point[]}
 */
function asCircle(core, sends, size) {
  const ranks = [...Array(size).keys()];
  const hosts = ranks.map((rank) => {
    if (core.includes(rank)) return rank;
    return sends.find((ends) => ends.includes(rank))?.find((end) => end !== rank) ?? core[0];
  });
  const outer = SIDE / 2 - MARGIN + 4;
  const inner = core.length === 1 ? 0 : core.length < size ? 0.52 * outer : outer;
  return ranks.map((rank) => {
    const siblings = ranks.filter((other) => hosts[other] === hosts[rank] && !core.includes(other));
    const isLeaf = siblings.includes(rank);
    const aside = isLeaf ? (siblings.indexOf(rank) + 0.5) / siblings.length - 0.5 : 0;
    const [angle, radius] = [(2 * Math.PI * (core.indexOf(hosts[rank]) + aside)) / core.length, isLeaf ? outer : inner];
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

/** @type {(group: Group, sends: Lane["sends"], points: Point[], circle: number[]) => Element} */
function picture({ rank: mine, size, roster }, sends, points, circle) {
  const pairs = [...new Map(sends.map((ends) => [String(ends), ends])).values()];
  const paths = pairs.map(([from, to]) => {
    const [[x, y], [toX, toY]] = [points[from], points[to]];
    // A route to the next rank follows the circle.
    const isArc = circle.includes(from) && to === circle[(circle.indexOf(from) + 1) % circle.length];
    const radius = Math.hypot(x - SIDE / 2, y - SIDE / 2);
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
