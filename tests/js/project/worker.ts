import { join } from "webccl";

onmessage = async ({ data: url }) => {
  const group = await join(url);
  await group.allReduce(Float32Array.of(10, 20, 30, 40));
  const values = Float32Array.of(20, 40, 60, 80);
  await group.allReduce(values, "avg");
  await group.close();
  postMessage([...values]);
};
