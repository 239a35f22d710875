"""The threads that complete futures, and so run their callbacks. They start with the first future."""

from __future__ import annotations

import atexit
import heapq
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from webccl._closing import leave_all

if TYPE_CHECKING:
    from ._futures import Completion

AnyCompletion: TypeAlias = "Completion[Any]"

# Callbacks that take more seconds than this are taken to be blocked, and other futures go ahead.
STALL = 0.1

# The longest that a watcher goes without looking at the other calls.
_LONGEST_PAUSE = 0.05


class Completer:
    """One thread watches the calls. Another completes their futures, and is replaced if a callback blocks."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[AnyCompletion] = []
        self._is_watching = False
        self._is_stopped = False

    def add(self, completion: AnyCompletion) -> None:
        with self._changed:
            heapq.heappush(self._waiting, completion)
            self._changed.notify_all()
            if not self._is_watching:
                self._is_watching = True
                _completers.add(self)
                _start(self._watch)

    def stop(self) -> None:
        """Lets the threads end once no future is left."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def await_earlier(self, completion: AnyCompletion, seconds: float | None = None) -> None:
        """Waits for the callbacks that come before those of `completion`."""

    def on_finished(self) -> None:
        """The callbacks of some future have returned."""

    def _take_ended(self) -> list[AnyCompletion]:
        """Waits a short while, and takes from `_waiting` the futures that are due."""
        raise NotImplementedError

    def _await_futures(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_stopped)
            self._is_watching = bool(self._waiting)
            if not self._is_watching:
                _completers.discard(self)
            return self._is_watching

    def _watch(self) -> None:
        runner = _Runner()
        while self._await_futures():
            runner = self._complete(self._take_ended(), runner)
        runner.stop()

    @staticmethod
    def _complete(completions: list[AnyCompletion], runner: _Runner) -> _Runner:
        for completion in completions:
            runner.jobs.put(completion.complete)
            if not completion.finished.wait(STALL):
                runner.stop()
                runner = _Runner()
        return runner


class CollectiveCompleter(Completer):
    """Takes one group's collectives in the order of the calls, which is the same on every rank."""

    def __init__(self) -> None:
        super().__init__()
        self._unfinished: list[AnyCompletion] = []

    def add(self, completion: AnyCompletion) -> None:
        with self._changed:
            heapq.heappush(self._unfinished, completion)
            super().add(completion)

    def await_earlier(self, completion: AnyCompletion, seconds: float | None = None) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: not (self._unfinished and self._unfinished[0] < completion), seconds
            )

    def on_finished(self) -> None:
        with self._changed:
            while self._unfinished and self._unfinished[0].finished.is_set():
                heapq.heappop(self._unfinished)
            self._changed.notify_all()

    def _take_ended(self) -> list[AnyCompletion]:
        with self._changed:
            first = self._waiting[0]
        has_ended = first.await_end(_LONGEST_PAUSE)
        with self._changed:
            # The future of an earlier call may have been asked for meanwhile.
            return [heapq.heappop(self._waiting)] if has_ended and self._waiting[0] is first else []


class MessageCompleter(Completer):
    """Messages end in any order, so it polls them: often at first, and less as long as none ends."""

    _last_news = 0.0

    def add(self, completion: AnyCompletion) -> None:
        self._last_news = time.monotonic()
        super().add(completion)

    def _take_ended(self) -> list[AnyCompletion]:
        start = time.monotonic()
        with self._changed:
            waiting = list(self._waiting)
        ended = {completion for completion in waiting if completion.has_ended()}
        now = time.monotonic()
        with self._changed:
            if ended:
                self._last_news = now
                self._waiting = sorted(set(self._waiting) - ended)
            elif len(self._waiting) == len(waiting):
                # A pause is a tenth of the quiet so far, but polling gets at most a tenth of a core.
                self._changed.wait(max(min((now - self._last_news) / 10, _LONGEST_PAUSE), 10 * (now - start)))
        return sorted(ended)


class _Runner:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        _start(self._run)

    def stop(self) -> None:
        self.jobs.put(None)

    def _run(self) -> None:
        for job in iter(self.jobs.get, None):
            job()
            del job


_THREAD_NAME = "webccl-futures"

_completers: set[Completer] = set()
os.register_at_fork(after_in_child=_completers.clear)


def _start(body: Callable[[], None]) -> None:
    threading.Thread(target=body, name=_THREAD_NAME, daemon=True).start()


@atexit.register
def _join_threads() -> None:
    """A thread that is inside torch when Python exits would abort the process."""
    leave_all()
    while threads := [thread for thread in threading.enumerate() if thread.name == _THREAD_NAME]:
        for completer in list(_completers):
            completer.stop()
        if threads[0].is_alive():
            threads[0].join(STALL)
