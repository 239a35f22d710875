// Builds elements. Strings become text nodes, so that a rank's name can never be markup.

/** @typedef {(tag: string, attributes?: Record<string, string | number>, ...children: (Node | string)[]) => Element} Builder */

/** @type {(namespace: string) => Builder} */
const builder =
  (namespace) =>
  (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...children);
    return element;
  };

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

/** @type {(selector: string) => HTMLElement} */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(series: number) => string} */
export const colourOf = (series) => `color: var(--series-${series % 4})`;

/** @type {(value: number, units: string[]) => string} */
function scaled(value, units) {
  const rounded = Number(value.toPrecision(3));
  return rounded < 1000 || units.length === 1 ? `${rounded} ${units[0]}` : scaled(value / 1000, units.slice(1));
}

/** @type {(bytes: number) => string} */
export const sizeText = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB"]);

/** @type {(seconds: number) => string} */
export const timeText = (seconds) => scaled(seconds * 1e6, ["µs", "ms", "s"]);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
