// Bandwidth against size, on logarithmic axes.

import { colourOf, find, html, sizeText, svg, timeText } from "./dom.js";

const HEIGHT = 240;
const [LEFT, RIGHT, TOP, BOTTOM] = [68, 22, 10, 24];
/** A point is the median of this many of its latest times. */
const TIMES_KEPT = 5;
/** Series differ in shape as well as in colour. */
const MARKS = ["●", "■", "▲", "◆"];

/** @type {Map<string, { index: number, times: Map<number, number[]> }>} */
const series = new Map();

export function clearPlot() {
  series.clear();
}

/** @type {(name: string, index: number, bytes: number, seconds: number) => void} */
export function plot(name, index, bytes, seconds) {
  if (!(bytes > 0 && seconds > 0)) return;
  const { times } = series.get(name) ?? { times: new Map() };
  times.set(bytes, [...(times.get(bytes) ?? []), seconds].slice(-TIMES_KEPT));
  series.set(name, { index, times });
  find("#speed").hidden = false;
  draw();
}

/**
 * Places values between two pixels, with a tick at powers of ten.
 * @type {(values: number[], from: number, to: number, spacing: number) => { at: (value: number) => number, ticks: number[] }}
 */
function axis(values, from, to, spacing) {
  const low = Math.floor(Math.log10(Math.min(...values)));
  const high = Math.max(Math.ceil(Math.log10(Math.max(...values))), low + 1);
  const stride = Math.ceil(((high - low) * spacing) / Math.max(Math.abs(to - from), 1));
  return {
    at: (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low),
    ticks: Array.from({ length: Math.floor((high - low) / stride) + 1 }, (_, index) => 10 ** (low + index * stride)),
  };
}

function draw() {
  const ordered = [...series].sort(([, one], [, other]) => one.index - other.index);
  const lines = ordered.map(([name, { index, times }]) => {
    const points = [...times].map(([bytes, all]) => {
      const seconds = all.toSorted((a, b) => a - b)[all.length >> 1];
      return { bytes, seconds, rate: bytes / seconds };
    });
    points.sort((a, b) => a.bytes - b.bytes);
    return { name, style: colourOf(index), mark: MARKS[index % MARKS.length], points };
  });
  const [points, width] = [lines.flatMap((line) => line.points), find("#plot").clientWidth];
  if (points.length === 0) return;
  const x = axis(
    points.map((point) => point.bytes),
    LEFT + 14,
    width - RIGHT,
    52,
  );
  const y = axis(
    points.map((point) => point.rate),
    HEIGHT - BOTTOM,
    TOP,
    24,
  );

  const grid = y.ticks.flatMap((rate) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y.at(rate)}H${width - RIGHT}` }),
    svg("text", { x: LEFT - 8, y: y.at(rate) + 4, "text-anchor": "end" }, `${sizeText(rate)}/s`),
  ]);
  const sizes = x.ticks.map((bytes) =>
    svg("text", { x: x.at(bytes), y: HEIGHT - 4, "text-anchor": "middle" }, sizeText(bytes)),
  );
  const curves = lines.map(({ style, mark, points }) =>
    svg(
      "g",
      { class: "series", style },
      svg("polyline", { points: points.map(({ bytes, rate }) => `${x.at(bytes)},${y.at(rate)}`).join(" ") }),
      ...points.map(({ bytes, rate }) => svg("text", { x: x.at(bytes), y: y.at(rate) }, mark)),
    ),
  );
  const attributes = { width, height: HEIGHT, role: "img", "aria-label": "A plot of the table that follows" };
  find("#plot").replaceChildren(svg("svg", attributes, ...grid, ...sizes, ...curves));
  find("#legend").replaceChildren(...lines.map(({ name, style, mark }) => html("li", { style }, `${mark} ${name}`)));

  const rows = lines.flatMap(({ name, points }) =>
    points.map(({ bytes, seconds, rate }) => [name, sizeText(bytes), timeText(seconds), `${sizeText(rate)}/s`]),
  );
  find("#speed tbody").replaceChildren(
    ...rows.map((row) => html("tr", {}, ...row.map((cell) => html("td", {}, cell)))),
  );
}

addEventListener("resize", draw);
