"""Background calls as torch sees them."""

import atexit
import math
import queue
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

import webccl
from webccl._closing import leave_all

Value = TypeVar("Value", Tensor, list[Tensor])


class Completer:
    """A thread that completes one group's futures, and so runs their callbacks, in the order of the calls."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="webccl-futures", daemon=True)
        self._is_stopped = False

    def submit(self, job: Callable[[], None]) -> None:
        # A callback may itself wait for a future, as PowerSGD's do.
        if self._is_stopped or threading.current_thread() is self._thread:
            return job()
        if self._thread.ident is None:
            _completers.add(self)
            self._thread.start()
        self._jobs.put(job)

    def stop(self) -> None:
        self._is_stopped = True
        self._jobs.put(None)

    def _run(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
            del job
        _completers.discard(self)


_completers: set[Completer] = set()


@atexit.register
def _join_completers() -> None:
    """A thread that is inside torch when Python exits would abort the process."""
    leave_all()
    for completer in list(_completers):
        completer.stop()
        completer._thread.join()


def future_of(calls: Sequence[webccl.Work], value: Value, completer: Completer | None) -> Future[Value]:
    """A future that has `value` once the calls have ended."""
    # With its devices named, a future makes its reader's stream wait for the kernels of its callbacks.
    tensors = value if isinstance(value, list) else [value]
    future: Future[Value] = Future(devices=list({tensor.device for tensor in tensors if tensor.is_cuda}))

    def wait(idle: bool = False) -> None:
        for call in calls:
            call.wait(idle=idle)

    def complete() -> None:
        try:
            wait(idle=True)
        except Exception as error:
            future.set_exception(error)  # type: ignore[arg-type]
        else:
            future.set_result(value)

    if completer is None:
        alone = Completer()
        alone.submit(complete)
        alone.stop()
        return future
    completer.submit(complete)
    if torch._C._current_graph_task_id() != -1:
        # DDP ends the backward pass by waiting for its futures in C++, deaf to Ctrl-C. This wait comes first.
        torch.autograd.Variable._execution_engine.queue_callback(wait)
    return future


class Work(dist.Work):
    def __init__(
        self, calls: Sequence[webccl.Work], outputs: list[Tensor], completer: Completer | None
    ) -> None:
        """Without a `completer`, the calls may end long after later ones, as a receive does."""
        super().__init__()
        self._calls = calls
        self._outputs = outputs
        self._completer = completer
        self._future: Future[list[Tensor]] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else math.inf
        try:
            for call in self._calls:
                call.wait(seconds)
        except TimeoutError as error:
            raise dist.DistBackendError(str(error)) from None
        return True

    def is_completed(self) -> bool:
        if not all(call.done() for call in self._calls):
            return False
        # A caller who sees True may never wait, and must neither miss a failure nor read a stale tensor.
        return self.wait()

    def source_rank(self) -> int:
        source = self._calls[0].wait().source
        if source is None:
            raise ValueError("only a receive has a source")
        return source

    def result(self) -> list[Tensor]:
        return self._outputs

    def get_future(self) -> Future[list[Tensor]]:
        if self._future is None:
            self._future = future_of(self._calls, self._outputs, self._completer)
        return self._future
