// The classifier of train.py: 64 pixels, a hidden layer with ReLU, and a score for each digit.

export const PIXELS = 64;
const HIDDEN = 32;
const DIGITS = 10;

const FIRST_BIAS = HIDDEN * PIXELS;
const SECOND = FIRST_BIAS + HIDDEN;
const SECOND_BIAS = SECOND + DIGITS * HIDDEN;
export const WEIGHTS = SECOND_BIAS + DIGITS;

/**
 * @param {Float32Array} weights
 * @param {number} matrix where the layer's matrix starts
 * @param {number} bias where its bias starts
 * @param {number} length
 * @param {Float32Array} input
 */
function linear(weights, matrix, bias, length, input) {
  return Float32Array.from({ length }, (_, row) =>
    input.reduce(
      (sum, value, column) => sum + value * weights[matrix + row * input.length + column],
      weights[bias + row],
    ),
  );
}

/**
 * @param {Float32Array} weights
 * @param {Float32Array} image
 */
function forward(weights, image) {
  const hidden = linear(weights, 0, FIRST_BIAS, HIDDEN, image).map((value) => Math.max(value, 0));
  return { hidden, scores: linear(weights, SECOND, SECOND_BIAS, DIGITS, hidden) };
}

/**
 * @param {Float32Array} weights
 * @param {Float32Array} image
 */
export function classify(weights, image) {
  const { scores } = forward(weights, image);
  return scores.indexOf(Math.max(...scores));
}

/**
 * Adds `share` of one example's gradient to `update`, and of its loss to the element after the gradient.
 * @param {Float32Array} update
 * @param {number} share
 * @param {Float32Array} weights
 * @param {Float32Array} image
 * @param {number} label
 */
export function addGradientAndLoss(update, share, weights, image, label) {
  const { hidden, scores } = forward(weights, image);
  const best = Math.max(...scores);
  const logTotal = best + Math.log(scores.reduce((sum, score) => sum + Math.exp(score - best), 0));
  update[WEIGHTS] += share * (logTotal - scores[label]);

  const byScore = scores.map((score, digit) => share * (Math.exp(score - logTotal) - Number(digit === label)));
  for (let digit = 0; digit < DIGITS; digit++) update[SECOND_BIAS + digit] += byScore[digit];
  for (let unit = 0; unit < HIDDEN; unit++) {
    if (hidden[unit] === 0) continue;
    let byUnit = 0;
    for (let digit = 0; digit < DIGITS; digit++) {
      update[SECOND + digit * HIDDEN + unit] += byScore[digit] * hidden[unit];
      byUnit += byScore[digit] * weights[SECOND + digit * HIDDEN + unit];
    }
    update[FIRST_BIAS + unit] += byUnit;
    for (let pixel = 0; pixel < PIXELS; pixel++) update[unit * PIXELS + pixel] += byUnit * image[pixel];
  }
}
