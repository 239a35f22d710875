"""Times a collective on numpy arrays, as `webccl bench --json` does.

webccl run -n 2 -- python arrays.py COLLECTIVE NUMPY_TYPE OP BYTES
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import cast

import numpy as np

import webccl


def main(group: webccl.Group) -> None:
    collective, dtype, name, size = sys.argv[1:]
    op = cast(webccl.Op, name)
    count = int(size) // np.dtype(dtype).itemsize // group.size
    whole, other, share = (np.ones(count * shares, dtype) for shares in (group.size, group.size, 1))

    def exchange() -> None:
        sending = group.background.send(whole, (group.rank + 1) % group.size)
        group.receive(other, (group.rank - 1) % group.size)
        sending.wait()

    calls: dict[str, Callable[[], object]] = {
        "all-reduce": lambda: group.all_reduce(whole, op),
        "reduce": lambda: group.reduce(whole, op, 0, out=other),
        "reduce-scatter": lambda: group.reduce_scatter(whole, share, op),
        "broadcast": lambda: group.broadcast(whole, 0),
        "all-gather": lambda: group.all_gather(share, whole),
        "gather": lambda: group.gather(share, whole, 0),
        "scatter": lambda: group.scatter(whole, share, 0),
        "all-to-all": lambda: group.all_to_all(whole, other),
        "barrier": group.barrier,
        "send": exchange,
    }

    def batch(times: int) -> float:
        call = calls[collective]
        group.barrier()
        start = time.perf_counter()
        for _ in range(times):
            call()
        seconds = np.array([(time.perf_counter() - start) / times])
        group.all_reduce(seconds, "max")
        return float(seconds[0])

    batch(1)
    times = 1 + int(0.03 / batch(2))
    median = statistics.median(batch(times) for _ in range(9))
    if group.rank == 0:
        print(json.dumps({"time_us": 1e6 * median}))


if __name__ == "__main__":
    with webccl.Group.from_env() as joined:
        main(joined)
