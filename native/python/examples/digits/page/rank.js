// A tab's part in the training. It makes the same calls as train.py.

import { joinElastic } from "webccl";
import { addGradientAndLoss, classify, PIXELS, WEIGHTS } from "./model.js";
import { plot } from "./plot.js";

const EXAMPLES = 1797;
const TRAINING = 1437;
const BATCH = 32;
const RATE = 0.125;

const weights = new Float32Array(WEIGHTS);
const images = new Float32Array(EXAMPLES * PIXELS);
const labels = new Float32Array(EXAMPLES);

const status = /** @type {HTMLElement} */ (document.querySelector("#status"));
const addLoss = plot(/** @type {HTMLCanvasElement} */ (document.querySelector("canvas")));

/** @param {number} index */
const image = (index) => images.subarray(index * PIXELS, (index + 1) * PIXELS);

async function train() {
  const elastic = await joinElastic(location.href, { name: "tab" });
  // The gradient, the loss, and whether the processes want another step.
  const update = new Float32Array(WEIGHTS + 2);
  do {
    await elastic.sync([weights, images, labels]);
    update.fill(0);
    for (let example = 0; example < BATCH; example++) {
      const index = Math.floor(Math.random() * TRAINING);
      addGradientAndLoss(update, 1 / BATCH, weights, image(index), labels[index]);
    }
    const { contributors } = await elastic.allReduce(update, "avg");
    for (let index = 0; index < WEIGHTS; index++) weights[index] -= RATE * update[index];

    addLoss(elastic.steps, update[WEIGHTS]);
    status.textContent = `Step ${elastic.steps}, on ${contributors.length} ranks.`;
  } while (update[WEIGHTS + 1]);

  const [lowest, highest] = [0, 1].map(() => new Int32Array(weights.slice().buffer));
  await elastic.allReduce(lowest, "min");
  await elastic.allReduce(highest, "max");
  await elastic.close();
  const agreement = lowest.every((bits, index) => bits === highest[index]) ? "are identical" : "differ";
  const right = labels.filter((label, index) => index >= TRAINING && classify(weights, image(index)) === label);
  const accuracy = ((100 * right.length) / (EXAMPLES - TRAINING)).toFixed(1);
  return `Done. Held-out accuracy is ${accuracy}%, and the ranks' weights ${agreement}.`;
}

status.textContent = await train().catch(String);
