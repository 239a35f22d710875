"""Checks that ten times the count costs at most fifteen times the time. Use a release build.

webccl run -n 2 -- python growth.py
"""

import gc
import itertools
import resource
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
import torch.distributed as dist

import webccl
import webccl.torch
from webccl import Group

# How much faster than the count the time may grow.
SLACK = 1.5
ROUNDS = 3

Case = Callable[[Group, int], Callable[[], object]]
"""Prepares for a count, and returns what is to be timed."""

_names = (f"growth {number}" for number in itertools.count())


def with_late_peer(group: Group, begin: Callable[[], object]) -> Callable[[], object]:
    """Rank 1 begins its calls only when rank 0 has begun all of its own."""
    signals = group.subgroup("signals", [0, 1])

    def run() -> object:
        if group.rank == 1:
            signals.barrier()
        kept = begin()
        if group.rank == 0:
            signals.barrier()
        for work in kept if isinstance(kept, list) else []:
            work.wait()
        return group.barrier()

    return run


def list_with_out(group: Group, count: int) -> Callable[[], object]:
    inputs, outputs = ([np.ones(4) for _ in range(count)] for _ in range(2))
    return lambda: group.all_reduce(inputs, out=outputs)


def dropped_works(group: Group, count: int) -> Callable[[], object]:
    arrays = [np.ones(4) for _ in range(count)]

    def begin() -> None:
        for array in arrays:
            group.background.all_reduce(array)

    return with_late_peer(group, begin)


def sub_groups(group: Group, count: int) -> Callable[[], object]:
    calls = [(group.subgroup(next(_names), [0, 1]), np.ones(4)) for _ in range(count)]
    return with_late_peer(group, lambda: [team.background.all_reduce(array) for team, array in calls])


def posted_receives(group: Group, count: int) -> Callable[[], object]:
    arrays = [np.ones(4) for _ in range(count)]

    def begin() -> object:
        if group.rank == 0:
            return [group.background.receive(array, 1) for array in arrays]
        for array in arrays:
            group.send(array, 0)
        return None

    return with_late_peer(group, begin)


def one_array(group: Group, count: int) -> Callable[[], object]:
    array = np.zeros(4)
    return with_late_peer(group, lambda: [group.background.all_reduce(array) for _ in range(count)])


def columns(group: Group, count: int) -> Callable[[], object]:
    matrix = np.ones((4, count))
    return with_late_peer(group, lambda: [group.background.all_reduce(column) for column in matrix.T])


def torch_receives(group: Group, count: int) -> Callable[[], object]:
    tensors = [torch.ones(4) for _ in range(count)]

    def begin() -> object:
        if group.rank == 0:
            return [dist.irecv(tensor, 1) for tensor in tensors]
        for tensor in tensors:
            dist.send(tensor, 0)
        return None

    return with_late_peer(group, begin)


def torch_all_reduces(group: Group, count: int) -> Callable[[], object]:
    tensors = [torch.ones(4) for _ in range(count)]
    return with_late_peer(group, lambda: [dist.all_reduce(tensor, async_op=True) for tensor in tensors])


def torch_futures(group: Group, count: int) -> Callable[[], object]:
    tensors = [torch.ones(4) for _ in range(count)]
    return with_late_peer(
        group, lambda: [dist.all_reduce(tensor, async_op=True).get_future() for tensor in tensors]
    )


def small_calls(group: Group, count: int) -> Callable[[], object]:
    array = np.zeros(4)
    return lambda: [group.all_reduce(array) for _ in range(count)]


def largest(group: Group, value: float) -> float:
    values = np.array([value])
    group.all_reduce(values, "max")
    return float(values[0])


def seconds(group: Group, case: Case, count: int) -> float:
    """The best of a few rounds, each as long as its slower rank took."""
    times = []
    for _ in range(ROUNDS):
        run = case(group, count)
        gc.collect()
        group.barrier()
        start = time.perf_counter()
        run()
        times.append(largest(group, time.perf_counter() - start))
    return min(times)


def extra_mebibytes(group: Group) -> float:
    def peak() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    matrix = np.ones((16 << 20, 2))
    before = peak()
    group.all_reduce(matrix[:, 0], out=matrix[:, 1])
    return largest(group, (peak() - before) / (1 << 20))


def main(group: Group) -> bool:
    verdicts = []

    def report(name: str, detail: str, value: float, limit: float, unit: str = "x") -> None:
        verdicts.append(value <= limit)
        if group.rank == 0:
            verdict = "ok" if verdicts[-1] else "FAILED"
            print(f"{name:<34}{detail:<44}{value:6.1f}{unit}, at most {limit:g}{unit}: {verdict}", flush=True)

    def compare(name: str, case: Case, few: int, many: int) -> None:
        short, long = seconds(group, case, few), seconds(group, case, many)
        report(name, f"{few:,} in {short:.3f} s, {many:,} in {long:.3f} s", long / short, SLACK * many / few)

    # First, while the peak of memory is still its own.
    report("One column into another", "columns of 128 MiB", extra_mebibytes(group), 64, " MiB")

    before = seconds(group, small_calls, 5_000) / 5_000
    for _ in range(10_000):
        group.subgroup(next(_names), [0, 1]).barrier()
    after = seconds(group, small_calls, 5_000) / 5_000
    report(
        "A call after 10,000 sub-groups",
        f"{1e6 * after:.1f} µs, from {1e6 * before:.1f}",
        after / before,
        SLACK,
    )

    compare("A list with out=", list_with_out, 10_000, 100_000)
    compare("Calls whose Work is dropped", dropped_works, 2_000, 20_000)
    compare("One call on each sub-group", sub_groups, 1_000, 4_000)
    compare("Posted receives", posted_receives, 2_000, 20_000)
    compare("Calls on one array", one_array, 2_000, 20_000)
    compare("Calls on a matrix's columns", columns, 2_000, 20_000)

    compare("torch: posted receives", torch_receives, 2_000, 20_000)
    compare("torch: async all-reduces", torch_all_reduces, 2_000, 20_000)
    compare("torch: futures of all-reduces", torch_futures, 2_000, 20_000)
    return all(verdicts)


if __name__ == "__main__":
    # The collector's full passes would be timed too.
    gc.disable()
    dist.init_process_group("webccl", "webccl://")
    if dist.get_world_size() != 2:
        sys.exit("this benchmark needs 2 ranks")
    has_passed = main(webccl.torch.group_of())
    dist.destroy_process_group()
    sys.exit(not has_passed)
