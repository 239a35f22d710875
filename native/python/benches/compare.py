"""Times torch.distributed's collectives on Gloo and on webccl, and checks webccl's targets.

python compare.py RANKS [COLLECTIVE...]
"""

import json
import os
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).parents[3] / "tests/benches/torch_bench.py"
COLLECTIVES = ["all-reduce", "broadcast", "reduce", "reduce-scatter", "all-gather", "all-to-all"]
SIZES = {"1 KiB": 1 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20, "128 MiB": 128 << 20}


def microseconds(ranks: str, backend: str, collective: str) -> list[float]:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks]
    command = [*torchrun, str(BENCH), backend, collective, *map(str, SIZES.values())]
    output = subprocess.check_output(
        command, env={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **os.environ}
    )
    return [json.loads(line)["time_us"] for line in output.splitlines() if line.startswith(b"{")]


def main() -> int:
    ranks, *collectives = sys.argv[1:] or sys.exit(__doc__)
    print(f"| {ranks} ranks: Gloo / webccl, µs |", " | ".join(SIZES), "|\n|---|" + "--:|" * len(SIZES))
    misses = 0
    for collective in collectives or COLLECTIVES:
        gloo, webccl = (microseconds(ranks, backend, collective) for backend in ["gloo", "webccl"])
        cells = []
        for size, theirs, ours in zip(SIZES.values(), gloo, webccl, strict=True):
            target = 10 if collective == "all-reduce" and size <= 64 << 10 else 2
            is_missed = theirs < target * ours
            misses += is_missed
            cells.append(f"{theirs:,.0f} / {ours:,.0f} = {theirs / ours:.1f}x{' (missed)' * is_missed}")
        print(f"| {collective} |", " | ".join(cells), "|", flush=True)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
