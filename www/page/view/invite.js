// The link to this page as a QR code.

import { encode } from "uqr";
import { find, svg } from "./dom.js";

let shown = "";

/** @type {(link: string) => void} */
export function showInvitation(link) {
  if (link === shown || !URL.canParse(link)) return;
  shown = link;
  // No other device could follow a link to a loopback address.
  if (/^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(link).hostname)) return;
  const { size, data } = encode(link, { border: 4 });
  const squares = data.flatMap((row, y) => row.map((isDark, x) => (isDark ? `M${x} ${y}h1v1h-1z` : "")));
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${size} ${size}`, role: "img", "aria-label": "This page's link as a QR code" },
    svg("rect", { width: size, height: size, fill: "#fff" }),
    svg("path", { d: squares.join(""), fill: "#000", "shape-rendering": "crispEdges" }),
  );
  find("#code").replaceChildren(picture);
  find("#invite").hidden = false;
}
