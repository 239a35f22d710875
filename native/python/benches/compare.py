"""Times torch.distributed's collectives on Gloo and on webccl in turn, and checks webccl's targets.

torchrun --nproc-per-node 2 compare.py [COLLECTIVE...]
"""

import runpy
import statistics
import sys
from pathlib import Path

import torch
import torch.distributed as dist

BENCH = runpy.run_path(str(Path(__file__).parents[3] / "tests/benches/torch_bench.py"))
COLLECTIVES = ["all-reduce", "broadcast", "reduce", "reduce-scatter", "all-gather", "all-to-all"]
SIZES = {"1 KiB": 1 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20, "128 MiB": 128 << 20}


def microseconds(collective: str, size: int) -> float:
    """As torch_bench.py measures it."""
    whole = torch.empty(size // 4)
    call, batch = BENCH["call_for"](collective, whole), BENCH["batch"]
    batch(call, whole, 1)
    calls = 1 + int(BENCH["BATCH_SECONDS"] / batch(call, whole, 1 if size > 1 << 20 else 10))
    return 1e6 * statistics.median(float(batch(call, whole, calls)) for _ in range(BENCH["BATCHES"]))


def main() -> int:
    torch.set_num_threads(1)
    store, rank, ranks = next(dist.rendezvous("env://"))

    def row(backend: str, collective: str) -> list[float]:
        own = dist.PrefixStore(f"{backend}/{collective}", store)
        dist.init_process_group(backend, store=own, rank=rank, world_size=ranks)
        times = [microseconds(collective, size) for size in SIZES.values()]
        dist.destroy_process_group()
        return times

    def show(*cells: str) -> None:
        if rank == 0:
            print("|", " | ".join(cells), "|", flush=True)

    show(f"{ranks} ranks", *SIZES)
    show("---", *["--:"] * len(SIZES))
    misses = 0
    for collective in sys.argv[1:] or COLLECTIVES:
        cells = []
        for size, gloo, webccl in zip(
            SIZES.values(), row("gloo", collective), row("webccl", collective), strict=True
        ):
            is_missed = gloo / webccl < (10 if collective == "all-reduce" and size <= 64 << 10 else 2)
            misses += is_missed
            cells.append(f"{webccl:,.0f} ({gloo / webccl:.1f}x{', missed' * is_missed})")
        show(collective, *cells)
    return 1 if misses and rank == 0 else 0


if __name__ == "__main__":
    sys.exit(main())
