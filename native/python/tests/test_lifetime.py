"""Ctrl-C, forks and exits, in interpreters of their own."""

import os
import signal
import sys
import time

import numpy as np
import pytest
import torch

from harness import BIN, Process, fails, free_port, on_ranks, run

# The promise is a second. The rest is for a busy machine.
PROMPTLY = 5

NUMPY = "import time, numpy as np, webccl\ngroup = webccl.Group.from_env()\n"
DDP = """
import time, torch, webccl.torch
torch.distributed.init_process_group("webccl", "webccl://")
group = webccl.torch.group_of()
loss = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
"""
BYSTANDER = """
try:
    group.receive(bytearray(1))
except webccl.Error as error:
    print(error, flush=True)
time.sleep(600)
"""


def rank(number, port, program):
    return Process(sys.executable, "-c", program, RANK=number, WORLD_SIZE=2, WEBCCL_PORT=port)


def interrupt(process):
    process.line_with("waiting")
    time.sleep(0.5)
    process.popen.send_signal(signal.SIGINT)
    assert process.popen.wait(PROMPTLY) == -signal.SIGINT
    process.line_with("KeyboardInterrupt")


@pytest.mark.parametrize("number", [0, 1])
def test_ctrl_c_while_waiting_for_peers(number):
    program = "import webccl; print('waiting', flush=True); webccl.Group.from_env()"
    with rank(number, free_port(), program) as process:
        interrupt(process)


@pytest.mark.parametrize(
    ("number", "start", "wait"),
    [
        (0, NUMPY, "group.all_reduce(np.ones(9))"),
        (1, NUMPY, "group.all_reduce(np.ones(9))"),
        (0, NUMPY, "group.background.all_reduce(np.ones(9)).wait()"),
        (0, NUMPY, "group.background.barrier(); time.sleep(600)"),
        (0, NUMPY, "group.background.barrier(); group.close()"),
        (0, DDP, "loss(torch.ones(1)).backward()"),
    ],
    ids=["hub", "guest", "background", "between calls", "closing", "DDP"],
)
def test_ctrl_c_ends_the_rank_and_tells_its_peers(number, start, wait):
    port, program = free_port(), f"{start}print('waiting', flush=True)\n{wait}"
    with rank(number, port, program) as process, rank(1 - number, port, start + BYSTANDER) as peer:
        interrupt(process)
        assert "KeyboardInterrupt" in peer.line_with(f"rank {number} failed")


def test_ctrl_c_ends_the_command():
    with Process(BIN / "webccl", "serve", "--ranks", 2) as process:
        process.line_with("http")
        process.popen.send_signal(signal.SIGINT)
        process.popen.wait(PROMPTLY)
        assert process.wait() != 0
        assert "Traceback" not in process.output


def test_an_uncaught_exception_reaches_the_peers():
    port = free_port()
    with rank(0, port, NUMPY + "1 / 0") as process, rank(1, port, NUMPY + BYSTANDER) as peer:
        peer.line_with("rank 0 failed: it raised ZeroDivisionError")
        assert process.wait() == 1


@pytest.mark.parametrize("start", [NUMPY, DDP + "loss(torch.ones(1)).backward()\n"], ids=["numpy", "DDP"])
def test_exit_without_closing_is_clean(start):
    program = start + "group.background.all_reduce(bytearray(1 << 22))"
    assert run(BIN / "webccl", "run", "-n", 2, "--", sys.executable, "-c", program) == ""


def test_exit_prints_a_failure_that_no_call_raised():
    program = NUMPY + "group.background.broadcast(np.ones(1), root=group.rank)"
    assert "webccl: ranks disagree" in run(
        BIN / "webccl", "run", "-n", 2, "--", sys.executable, "-c", program
    )


def test_a_receive_that_nobody_answers_does_not_hold_up_the_exit():
    program = NUMPY + "group.background.receive(bytearray(1))"
    output = run(BIN / "webccl", "run", "-n", 2, "--", sys.executable, "-c", program)
    assert "closed the group while a receive waited" in output


def test_a_fork_that_exits_normally_leaves_the_group_intact():
    program = f"""{NUMPY}
import os, sys
with group:
    values = np.ones(1 << 20)
    work = group.background.all_reduce(values)
    if os.fork() == 0:
        del work
        sys.exit()
    assert os.wait()[1] == 0
    work.wait()
    group.all_reduce(values)
    assert values.min() == 4
"""
    assert run(BIN / "webccl", "run", "-n", 2, "--", sys.executable, "-Wignore", "-c", program) == ""


@pytest.mark.parametrize("victim", [0, 1])
def test_a_fork_does_not_hide_a_ranks_death(victim):
    program = f"""{NUMPY}
import os
group.barrier()
if group.rank == {victim}:
    if os.fork() == 0:
        time.sleep(600)
    os._exit(0)
{BYSTANDER}
"""
    place = {"WORLD_SIZE": 2, "WEBCCL_PORT": free_port(), "WEBCCL_TOKEN": "for this test"}
    command = sys.executable, "-Wignore", "-c", program
    with Process(*command, RANK=0, **place) as first, Process(*command, RANK=1, **place) as second:
        assert "its connection closed" in [second, first][victim].line_with("was lost")


@on_ranks(2)
def test_data_loader_workers_cannot_use_the_group(group):
    parent = os.getpid()

    def collate(batch):
        assert os.getpid() != parent
        with fails("Refused", "cannot be used in a fork"):
            group.barrier()
        group.close()
        return np.array(batch)

    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, collate_fn=collate, multiprocessing_context="fork"
    )
    for index, batch in enumerate(loader):
        group.all_reduce(batch)
        assert batch[0] == 2 * index
