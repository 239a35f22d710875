"""Real launchers, with Rust, numpy and torch programs."""

import contextlib
import json
import os
import re
import subprocess
import sys

import pytest

from harness import BIN, PYTHON, ROOT, Process, free_port, need, run, skip

TRAIN = [PYTHON / "benches/transformer.py", "--width", 32, "--layers", 2, "--steps", 40]
TRAIN += ["gloo:ddp", "webccl:ddp", "gloo:fsdp", "webccl:fsdp"]

NUMPY = """
import numpy as np, webccl
with webccl.Group.from_env() as group:
    values = np.full(4, group.rank + 1.0)
    group.all_reduce(values)
    print(f"rank {group.rank} of {group.size}: {values.tolist()}\\n", end="")
"""
TORCH = """
import torch, torch.distributed as dist, webccl.torch
dist.init_process_group("webccl", init_method="webccl://")
values = torch.full([4], dist.get_rank() + 1.0)
dist.all_reduce(values)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: {values.tolist()}\\n", end="")
"""


@pytest.fixture(params=["rust", "numpy"])
def program(request):
    if request.param == "numpy":
        return [sys.executable, "-c", NUMPY]
    example = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/examples/all_reduce"
    return [example] if example.exists() else skip("run cargo build --example all_reduce first")


def mpirun(*command):
    options = ["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
    return run(need("mpirun"), *options, "-n", 2, *command, WEBCCL_PORT=free_port())


def assert_two_ranks_summed(output):
    assert sorted(re.findall(r"rank (\d) of 2: \[3.0, 3.0, 3.0, 3.0\]", output)) == ["0", "1"], output


def test_torchrun(program):
    options = ["--nproc-per-node", 2, "--master-port", free_port(), "--no-python"]
    assert_two_ranks_summed(run(BIN / "torchrun", *options, *program))


def test_mpirun(program):
    assert_two_ranks_summed(mpirun(*program))


def test_torch_under_mpirun():
    assert_two_ranks_summed(mpirun(sys.executable, "-c", TORCH))


def test_slurms_variables(program):
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "WEBCCL_PORT": free_port()}
    with contextlib.ExitStack() as stack:
        tasks = [stack.enter_context(Process(*program, SLURM_PROCID=rank, **step)) for rank in range(2)]
        assert [task.wait() for task in tasks] == [0, 0]
        assert_two_ranks_summed("".join(task.output for task in tasks))


def test_torchrun_restarts_the_ranks():
    program = """
import os, torch.distributed as dist
dist.init_process_group("webccl")
dist.barrier()
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and dist.get_rank() == 1:
    os._exit(1)
dist.barrier()
print("finished", flush=True)
"""
    options = ["--nproc-per-node", 2, "--master-port", free_port(), "--max-restarts", 1, "--no-python"]
    assert run(BIN / "torchrun", *options, sys.executable, "-c", program).count("finished") == 2


def assert_follows_gloo(output):
    runs = {run["run"]: run for run in map(json.loads, re.findall(r'^{"run".*', output, re.MULTILINE))}
    for kind in ["ddp", "fsdp"]:
        ours, gloos = runs[f"webccl:{kind}"]["losses"], runs[f"gloo:{kind}"]["losses"]
        assert ours == pytest.approx(gloos, rel=1e-5)
        assert ours[-1] < 0.75 * ours[0]
    return runs["webccl:ddp"]["links"]


def test_training_follows_gloo_under_torchrun():
    assert_follows_gloo(run(BIN / "torchrun", "--nproc-per-node", 3, "--master-port", free_port(), *TRAIN))


def test_training_follows_gloo_across_two_hosts():
    hosts = PYTHON / "tests/two-hosts"
    if subprocess.run([hosts, "true"], check=False).returncode:
        skip("network namespaces cannot be made here")
    # One rank on the first host and two on the second.
    launch = 'exec "$0" --node-rank $HOST_NUMBER --nproc-per-node $((HOST_NUMBER + 1)) "$@"'
    options = ["--nnodes", 2, "--master-addr", "10.77.0.1"]
    output = run(hosts, "sh", "-c", launch, BIN / "torchrun", *options, *TRAIN, GLOO_SOCKET_IFNAME="eth0")
    assert assert_follows_gloo(output) == [None, "network", "network"]


def test_one_group_after_another():
    program = [sys.executable, "-c", NUMPY * 3]
    torchrun = [BIN / "torchrun", "--nproc-per-node", 2, "--master-port", free_port(), "--no-python"]
    for launcher in [torchrun, [BIN / "webccl", "run", "-n", 2, "--"]]:
        assert run(*launcher, *program).count("of 2: [3.0, 3.0, 3.0, 3.0]") == 6
