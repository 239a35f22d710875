"""Background calls as torch sees them."""

import math
import time
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import WorkResult
from torch.futures import Future

import webccl

from . import _patches
from ._completer import Completer
from ._futures import Completion, call_numbers


class Work(dist.Work):
    # If this is in Python, as the patched one is, torch's flight recorder asks every call for a future.
    get_future_result = _patches.unpatched_get_future_result

    def __init__(
        self,
        calls: Sequence[webccl.Work],
        outputs: list[Tensor],
        timeout: timedelta,
        completer: Completer,
    ) -> None:
        super().__init__()
        self._calls = calls
        self._outputs = outputs
        self.group_timeout = timeout
        self._completer = completer
        self._number = next(call_numbers)
        self._completion: Completion[list[Tensor]] | None = None
        self._is_seen_to_have_ended = False

    def wait(self, timeout: timedelta | None = None) -> bool:
        end = time.monotonic() + timeout.total_seconds() if timeout else math.inf
        try:
            for call in self._calls:
                call.wait(_seconds_until(end) if timeout else end)
            if self._join_future(end):
                return True
        except TimeoutError:
            pass
        except webccl.Error:
            self._join_future(end)
            raise
        seconds = timeout and timeout.total_seconds()
        raise dist.DistBackendError(f"Operation timed out: the call has not ended after {seconds} s")

    def _join_future(self, end: float = math.inf) -> bool:
        """Whoever sees that the work has ended may take its future's value without waiting."""
        self._is_seen_to_have_ended = True
        return self._completion is None or self._completion.join(_seconds_until(end))

    def _have_calls_ended(self) -> bool:
        return all(call.done() for call in self._calls)

    def is_completed(self) -> bool:
        has_ended = self._have_calls_ended() and self._join_future(0)
        _patches.identify(self)
        return has_ended

    def source_rank(self) -> int:
        raise RuntimeError("only a receive has a source")

    def result(self) -> list[Tensor]:
        if not self._have_calls_ended():
            raise RuntimeError("the work needs to be completed before result() is called; call wait() first")
        return self._outputs

    def get_future(self) -> Future[list[Tensor]]:
        if self._completion is None:
            self._completion = Completion(self._calls, self._outputs, self._completer, self._number)
            if self._is_seen_to_have_ended:
                self._completion.complete()
            else:
                self._completion.start()
        return self._completion.future

    def failure(self) -> webccl.Error | None:
        return next(filter(None, (call._native.failure() for call in self._calls)), None)

    def outcome(self) -> Future[int]:
        def classify(_: object) -> int:
            if (failure := self.failure()) is None:
                return int(WorkResult.SUCCESS.value)
            return int((WorkResult.TIMEOUT if failure.kind == "Deadline" else WorkResult.COMM_ERROR).value)

        return self.get_future().then(classify)


class Message(Work):
    """A send or a receive. Its time-out counts from `wait`, as it may be posted long before it is needed."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not timeout:
            [call], seconds = self._calls, self.group_timeout.total_seconds() or math.inf
            try:
                call.wait(seconds)
                return self._join_future()
            except TimeoutError:
                call._native.time_out(seconds)
            except webccl.Error:
                pass  # It is raised again below, once the future has it too.
        return super().wait(timeout)

    def source_rank(self) -> int:
        self.wait()
        source = self._calls[0].wait().source
        return super().source_rank() if source is None else source


def _seconds_until(end: float) -> float:
    return max(end - time.monotonic(), 0)
