from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, Unpack

from . import _native
from ._arrays import Arrays
from ._calls import Calls, Work, prepare
from ._closing import Closing, Membership, finish_leaving
from ._native import Stats
from ._options import JoinOptions
from ._staging import Loans, catch_up, write_back


class Member(NamedTuple):
    """Who a rank is. Unlike its rank, its `id` stays when others come and go."""

    id: int
    name: str


class Waits(NamedTuple):
    """The seconds that a rank's calls have waited for one peer to send, and for what was on its way."""

    for_rank: float
    for_link: float


class Group(Calls[Stats], Closing):
    """The ranks that call collectives together, as one of them sees it. Failures raise `webccl.Error`."""

    rank: int
    """This rank's number, from 0."""
    size: int
    """The number of ranks."""
    members: list[int]
    """Each rank's number in the whole group, which is how errors name it."""
    background: Calls[Work]
    """The same calls, which begin at once and proceed on webccl's thread."""

    def __init__(self, native: _native.Group, membership: Membership | None = None) -> None:
        self._native = native
        self._membership = membership
        self.rank, self.members = native.rank, native.members
        self.size = len(self.members)
        self._place = self.rank, self.size
        self.background = _Background(native, self._place)

    @classmethod
    def from_env(cls, **options: Unpack[JoinOptions]) -> Self:
        """Joins the group that the environment names, or with nothing set, makes a group of one."""
        finish_leaving()
        native = _native.join(None, options)
        return cls(native, Membership(native))

    @classmethod
    def join(cls, url: str, **options: Unpack[JoinOptions]) -> Self:
        """Joins the group of the hub at `url`, as any free rank."""
        finish_leaving()
        native = _native.join(url, options)
        return cls(native, Membership(native))

    @property
    def roster(self) -> list[Member]:
        """Who each rank is."""
        return [Member(*member) for member in self._native.roster()]

    @property
    def algorithm(self) -> str | None:
        """The algorithm that some rank has forced for the whole group."""
        return self._native.algorithm()

    @property
    def links(self) -> list[str | None]:
        """What carries this rank's link to each other rank."""
        return self._native.links()

    @property
    def waits(self) -> list[Waits]:
        """How long this rank's calls have waited for each rank, and for the link from it."""
        return [Waits(*waits) for waits in self._native.waits()]

    def set_deadline(self, seconds: float | None) -> None:
        """The deadline of this handle's calls that name none. `None` goes back to that of joining."""
        self._native.set_deadline(seconds)

    def split(self, colour: int, key: int = 0) -> "Group":
        """A collective that gives each rank the sub-group of those with its `colour`, ordered by `key`."""
        return Group(self._native.split(colour, key))

    def subgroup(self, name: str, ranks: Sequence[int]) -> "Group":
        """The sub-group of `ranks`, in that order. Only they call this, all with the same `name`."""
        return Group(self._native.subgroup(name, ranks))

    def abort(self, cause: str) -> None:
        """Ends the whole group, with an error that names this rank and `cause`."""
        self._native.abort(cause)

    def recover(self) -> tuple["Group", list[int | None]]:
        """After a failure, gives the survivors that call it a new group, and each old rank's new number."""
        native, ranks = self._native.recover()
        return Group(native, self._membership), ranks

    def _call(
        self, collective: str, source: Arrays | None, target: Arrays | None, arguments: Mapping[str, object]
    ) -> Stats:
        call, staged = prepare(collective, self._place, source, target, arguments)
        stats = self._native.run(call)
        if staged:
            write_back(staged)
        elif collective == "barrier":
            catch_up()
        return stats

    def __repr__(self) -> str:
        return f"<webccl.Group, rank {self.rank} of {self.size}>"


class _Background(Calls[Work]):
    def __init__(self, native: _native.Group, place: tuple[int, int]) -> None:
        self._native = native
        self._place = place

    def _call(
        self, collective: str, source: Arrays | None, target: Arrays | None, arguments: Mapping[str, object]
    ) -> Work:
        loans = Loans()
        call, staged = prepare(collective, self._place, source, target, arguments, loans)
        work = self._native.start(call)
        return Work(work, loans.record(work, staged), collective == "barrier")
