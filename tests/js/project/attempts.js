// Takes the link to a hub for two ranks, and one to a closed port. Prints how each attempt to join ends.

import { join } from "webccl";

const [link, closed] = process.argv.slice(2);
for (const attempt of [
  () => join(link, { signal: AbortSignal.timeout(500) }),
  () => join(closed),
  // Refused before anything is dialled.
  () => join("http://hub.invalid/#token"),
  () => join(link, { rank: 0.5 }),
  () => join(link, { devise: undefined }),
]) {
  await attempt().catch((error) => console.log(error.name, error.kind, error.message));
}

// The rank that gave up has freed its seat.
const values = [Int32Array.of(1), Int32Array.of(2)];
await Promise.all(
  values.map(async (value) => {
    const group = await join(link);
    await group.allReduce(value);
    await group.close();
  }),
);
console.log(values[0][0]);
