const MARGIN = 90;
const GRID = [0.001, 0.01, 0.1, 1];
const [LOWEST, HIGHEST] = [0.001, 3];

/**
 * Plots the loss on a logarithmic scale. Returns the function that adds a point.
 * @param {HTMLCanvasElement} canvas
 */
export function plot(canvas) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const [right, bottom] = [canvas.width - MARGIN / 2, canvas.height - MARGIN / 2];
  /** @type {{ step: number, loss: number }[]} */
  const points = [];
  let isDue = false;

  /** @param {number} loss */
  const y = (loss) => (bottom * Math.log(HIGHEST / Math.max(loss, LOWEST))) / Math.log(HIGHEST / LOWEST);

  function draw() {
    const [first, last] = [points[0].step, points[points.length - 1].step];
    pen.reset();
    Object.assign(pen, { font: "24px system-ui", fillStyle: "gray", strokeStyle: "royalblue", lineWidth: 2 });
    for (const loss of GRID) {
      pen.fillRect(MARGIN, y(loss), right - MARGIN, 1);
      pen.fillText(String(loss), 0, y(loss) + 8);
    }
    pen.fillText(`step ${first}`, MARGIN, bottom + 32);
    pen.textAlign = "right";
    pen.fillText(`step ${last}`, right, bottom + 32);
    for (const { step, loss } of points) {
      pen.lineTo(MARGIN + ((right - MARGIN) * (step - first)) / Math.max(last - first, 1), y(loss));
    }
    pen.stroke();
    isDue = false;
  }

  return (/** @type {number} */ step, /** @type {number} */ loss) => {
    points.push({ step, loss });
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  };
}
