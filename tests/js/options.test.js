// Options, sub-groups and deadlines, with all ranks in this process.

import assert from "node:assert/strict";
import { test } from "node:test";
import { join, joinElastic } from "../../www/pkg/node.js";
import { webccl } from "./harness.js";

const hub = (context, size) => webccl(context, `serve --ranks ${size}`).says(/http:\S+(?=\n)/);
const everyRank = (size, work) => Promise.all(Array.from({ length: size }, (_, rank) => work(rank)));
const refused = (message) => ({ name: "WebcclError", kind: "Refused", message });

test("only its members make a sub-group", async (context) => {
  const url = await hub(context, 3);
  await everyRank(3, async (rank) => {
    const group = await join(url, { rank, size: 3 });
    assert.throws(() => group.subgroup("bad", [0.5]), refused(/`ranks` must be a list of whole numbers/));
    if (rank === 1) {
      assert.throws(() => group.subgroup("ends", [2, 0]), { kind: "Refused" });
    } else {
      const [ends, value] = [group.subgroup("ends", [2, 0]), Float32Array.of(rank + 1)];
      await ends.allReduce(value, "sum", { scale: 0.5, wire: undefined });
      assert.deepEqual([ends.members, ends.rank, value[0]], [[2, 0], 1 - rank / 2, 2]);
    }
    await group.close();
  });
});

test("bad options are refused, and each such call takes its number", async (context) => {
  const url = await hub(context, 1);
  await assert.rejects(join(url, { minSize: 1 }), { name: "TypeError", message: /cannot have "minSize"/ });
  await assert.rejects(join(url, { reproducible: "no" }), { kind: "Setup", message: /must be true or false/ });
  const [group, values] = [await join(url), new Float32Array(2)];
  await assert.rejects(group.allReduce(values, "max", { scale: 2 }), refused(/only a sum/));
  await assert.rejects(group.allReduce(values, { scale: 2 }, { scale: 2 }), refused(/given twice/));
  await assert.rejects(group.allReduce(values, "sum", { root: 0 }), refused(/cannot have "root", only signal, /));
  await assert.rejects(group.allGather(values, { counts: 2 }), refused(/`counts` must be a list/));
  await assert.rejects(group.allGather(values, "sum"), refused(/the options must be an object/));
  assert.equal((await group.allGather(values, { counts: Uint32Array.of(2), deadline: Infinity })).call, 6);
  await assert.rejects(group.send(values, 0, 2 ** 32), refused(/`tag` must be/));
  await group.close();
});

test("a group's deadline names the late rank", async (context) => {
  const url = await hub(context, 2);
  const groups = await everyRank(2, (rank) => join(url, { rank }));
  assert.throws(() => groups[0].setDeadline("soon"), refused(/positive number of milliseconds/));
  groups[0].setDeadline(100);
  await assert.rejects(groups[0].barrier(), { kind: "Deadline", rank: 1 });
  await Promise.allSettled(groups.map((group) => group.close()));
});

test("an elastic group's deadline drops the late member", async (context) => {
  const url = await hub(context, 2);
  const members = await everyRank(2, (rank) => joinElastic(url, { rank }));
  await everyRank(2, (rank) => members[rank].sync(new Float32Array(1)));
  members[0].setDeadline(100);
  const reducing = members[0].allReduce(new Float32Array(1));
  assert.throws(() => members[0].setDeadline(null), refused(/one call at a time/));
  assert.equal((await reducing).contributors.length, 1);
  await Promise.allSettled(members.map((member) => member.close()));
});
