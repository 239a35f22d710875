// Never run. It holds the declarations to what they must allow and refuse.

import { type Group, join, joinElastic, type Member, type Stats, WebcclError } from "webccl";

const values = new Float32Array(4);
let group: Group = await join(new URL("http://localhost/#token"), { name: "me", signal: AbortSignal.timeout(1) });
try {
  const stats: Stats = await group.allReduce({ input: values, output: [values] }, { scale: 2 }, { wire: "int8" });
  await (await group.split(stats.bytesSent)).barrier({ deadline: 1000 });
} catch (error) {
  if (error instanceof WebcclError && error.kind === "RankLost") ({ group } = await group.recover());
  // @ts-expect-error: no such kind
  if (error instanceof WebcclError && error.kind === "Lost") throw error;
}
const elastic = await joinElastic(undefined, { minSize: 2 });
elastic.setDeadline(null);
group.subgroup("all", group.members).setDeadline(1000);
export const members: Member[] = (await elastic.allReduce(values, "avg")).contributors;

// @ts-expect-error: no such operation
await group.allReduce(values, "mean");
// @ts-expect-error: no such type
await group.allReduce({ buffer: values, dtype: "float" });
// @ts-expect-error: not a buffer
await group.allReduce({ buffer: "values", dtype: "f32" });
// @ts-expect-error: the root is missing
await group.broadcast(values);
// @ts-expect-error: no such option
await join("", { devise: undefined });
