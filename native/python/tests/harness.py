"""Runs ranks as real processes."""

import contextlib
import multiprocessing.connection
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

import webccl

PYTHON = Path(__file__).parents[1]
ROOT = PYTHON.parents[1]
BIN = Path(sys.executable).parent
PATIENCE = 180


def skip(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(*names):
    """The first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or skip(f"{names[0]} is not installed")


def free_port():
    """One below the range that the system hands out, so that no other test's socket takes it meanwhile."""
    for port in range(20000 + os.getpid() % 9000, 30000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


class Process:
    """A command whose output is read by lines. Leaving the `with` block kills it and all that it started."""

    def __init__(self, *command, cwd=None, **variables):
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            cwd=cwd,
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A background job inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.output = ""
        self.lines = queue.SimpleQueue()
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        with self.popen.stdout:
            for line in self.popen.stdout:
                self.output += line
                self.lines.put(line)
        self.lines.put(None)

    def line_with(self, text):
        end = time.monotonic() + PATIENCE
        while (left := end - time.monotonic()) > 0 and (line := self.lines.get(timeout=left)):
            if text in line:
                return line.strip()
        raise AssertionError(f"no line has {text!r}:\n{self.output}")

    def wait(self):
        code = self.popen.wait(PATIENCE)
        self.reader.join(PATIENCE)
        return code

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            print(self.output)
        if self.popen.poll() is None:
            # Launchers end their ranks on SIGTERM.
            self.popen.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


def run(*command, **settings):
    """The output of a command that must succeed."""
    with Process(*command, **settings) as process:
        assert process.wait() == 0
        return process.output


@contextlib.contextmanager
def hub(size):
    with Process(BIN / "webccl", "serve", "--ranks", size) as server:
        yield server.line_with("http")


def forked(size, body):
    """Runs `body(rank)` in forks, which need not import torch again."""
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=body, args=[rank], name=f"rank {rank}") for rank in range(size)]
    for process in processes:
        process.start()
    running = {process.sentinel: process for process in processes}
    try:
        while running:
            ended = multiprocessing.connection.wait(running, PATIENCE)
            assert ended, f"{list(running.values())} have not ended"
            for process in map(running.pop, ended):
                process.join()
                assert process.exitcode == 0, f"{process.name} failed; see the standard error"
    finally:
        for process in processes:
            process.kill()
            process.join()


def on_ranks(size):
    """Makes a test of a function that takes each rank's group."""

    def decorate(body):
        def rank_main(url, rank):
            os.environ.update(WEBCCL_URL=url, RANK=str(rank), WORLD_SIZE=str(size))
            with webccl.Group.from_env() as group:
                body(group)

        def test():
            with hub(size) as url:
                forked(size, lambda rank: rank_main(url, rank))

        return test

    return decorate


def on_torch_ranks(size, backend="webccl"):
    """Makes a test of a function that takes each rank's number, in torch's default process group."""
    import torch
    import torch.distributed as dist

    def decorate(body):
        def rank_main(folder, rank):
            torch.set_num_threads(1)
            dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=size)
            body(rank)
            dist.destroy_process_group()

        def test():
            with tempfile.TemporaryDirectory() as folder:
                forked(size, lambda rank: rank_main(folder, rank))

        return test

    return decorate


@contextlib.contextmanager
def fails(kind, match):
    with pytest.raises(webccl.Error, match=match) as caught:
        yield
    assert caught.value.kind == kind
