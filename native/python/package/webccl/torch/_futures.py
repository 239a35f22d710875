"""torch's futures for background calls."""

import atexit
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.futures import Future

import webccl
from webccl._closing import leave_all

Value = TypeVar("Value")


class Completer:
    """A thread that completes one group's futures, and so runs their callbacks, in the order of the calls."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="webccl-futures", daemon=True)
        self._is_stopped = False

    def submit(self, job: Callable[[], None]) -> None:
        # A callback may itself wait for a future, as PowerSGD's do.
        if self._is_stopped or self.is_current():
            return job()
        if self._thread.ident is None:
            _completers.add(self)
            self._thread.start()
        self._jobs.put(job)

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def stop(self) -> None:
        self._is_stopped = True
        self._jobs.put(None)

    def _run(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
            del job
        _completers.discard(self)


_completers: set[Completer] = set()
os.register_at_fork(after_in_child=_completers.clear)


@atexit.register
def _join_completers() -> None:
    """A thread that is inside torch when Python exits would abort the process."""
    leave_all()
    for completer in list(_completers):
        completer.stop()
        completer._thread.join()


class Completion(Generic[Value]):
    """A future that gets `value` once the calls have ended, or else their error."""

    def __init__(self, calls: Sequence[webccl.Work], value: Value, completer: Completer | None) -> None:
        """Without a `completer`, the calls may end long after later ones, as a receive does."""
        # With its devices named, a future makes its reader's stream wait for the kernels of its callbacks.
        tensors = value if isinstance(value, list) else [value]
        devices = {tensor.device for tensor in tensors if isinstance(tensor, Tensor) and tensor.is_cuda}
        self.future: Future[Value] = Future(devices=list(devices))
        self._calls = calls
        self._value = value
        self._completer = completer or Completer()
        self._has_run_callbacks = threading.Event()
        self._completer.submit(self._complete)
        if completer is None:
            self._completer.stop()
        elif torch._C._current_graph_task_id() != -1:
            # DDP ends the backward pass by waiting for its futures in C++, deaf to Ctrl-C. This comes first.
            torch.autograd.Variable._execution_engine.queue_callback(self._wait_for_calls)

    def join(self, seconds: float | None = None) -> bool:
        """For calls that have ended: waits until the future is done and its callbacks have run."""
        if not self._completer.is_current():
            return self._has_run_callbacks.wait(seconds)
        self._complete()
        return True

    def _wait_for_calls(self, idle: bool = False) -> None:
        for call in self._calls:
            call.wait(idle=idle)

    def _complete(self) -> None:
        if self.future.done():
            return
        try:
            self._wait_for_calls(idle=True)
        except Exception as error:
            self.future.set_exception(error)  # type: ignore[arg-type]
        else:
            self.future.set_result(self._value)
        finally:
            self._has_run_callbacks.set()
