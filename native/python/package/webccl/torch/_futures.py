"""torch's futures for background calls."""

from __future__ import annotations

import contextlib
import itertools
import math
import threading
from collections.abc import Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.futures import Future

import webccl

from ._completer import STALL, AnyCompletion, CollectiveCompleter, Completer

Value = TypeVar("Value")

call_numbers = itertools.count()


class _Current(threading.local):
    # The future whose callbacks this thread is running; the outermost, if they complete others.
    completion: AnyCompletion | None = None


_current = _Current()


def await_turn() -> None:
    """A callback begins a collective only after the callbacks of earlier calls, so that all ranks agree."""
    if completion := _current.completion:
        completion.completer.await_earlier(completion)


class Completion(Generic[Value]):
    """A future that gets `value` once the calls have ended, or else their error."""

    def __init__(self, calls: Sequence[webccl.Work], value: Value, completer: Completer, number: int) -> None:
        # With its devices named, a future makes its reader's stream wait for the kernels of its callbacks.
        tensors = value if isinstance(value, list) else [value]
        devices = {tensor.device for tensor in tensors if isinstance(tensor, Tensor) and tensor.is_cuda}
        self.future: Future[Value] = Future(devices=list(devices))
        self.completer = completer
        # Set when the future is done and its callbacks have returned.
        self.finished = threading.Event()
        self._calls = calls
        self._value = value
        self._number = number
        self._claim = threading.Lock()

    def __lt__(self, other: AnyCompletion) -> bool:
        return self._number < other._number

    def start(self) -> Future[Value]:
        """Sees to it that the future completes, even if nobody waits."""
        is_collective = isinstance(self.completer, CollectiveCompleter)
        if is_collective and _current.completion:
            # It belongs to the turn of the callback that asks, which may wait for it, as PowerSGD's do.
            self.complete()
            return self.future
        self.completer.add(self)
        if is_collective and torch._C._current_graph_task_id() != -1:
            # DDP ends the backward pass by waiting for its futures in C++, deaf to Ctrl-C. This comes first.
            torch.autograd.Variable._execution_engine.queue_callback(self._wait_for_calls)
        return self.future

    def has_ended(self) -> bool:
        return all(call.done() for call in self._calls)

    def await_end(self, seconds: float) -> bool:
        try:
            self._wait_for_calls(seconds, idle=True)
        except Exception as error:
            # `complete` meets a failure again, and passes it on.
            return not isinstance(error, TimeoutError)
        return True

    def join(self, seconds: float = math.inf) -> bool:
        """For calls that have ended: waits until the future is done and its callbacks have run."""
        if _current.completion:
            # The callbacks may be this thread's own, or be waiting for their turn after it.
            self.complete()
            with contextlib.suppress(Exception):
                self.future.wait()
            return True
        if seconds < math.inf:
            # On this thread, callbacks could overrun the time.
            return self.finished.wait(seconds)
        if not self._claim.locked():
            self.completer.await_earlier(self, STALL)
            self.complete()
        return self.finished.wait()

    def complete(self) -> None:
        """Completes the future and runs its callbacks, unless another thread has begun to."""
        if not self._claim.acquire(blocking=False):
            return
        outer = _current.completion
        _current.completion = outer or self
        try:
            self._wait_for_calls(idle=True)
        except Exception as error:
            self.future.set_exception(error)  # type: ignore[arg-type]
        else:
            self.future.set_result(self._value)
        finally:
            _current.completion = outer
            self.finished.set()
            self.completer.on_finished()

    def _wait_for_calls(self, seconds: float = math.inf, idle: bool = False) -> None:
        for call in self._calls:
            call.wait(seconds, idle=idle)
