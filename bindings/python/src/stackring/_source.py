"""What a `Reader` needs from either implementation."""

from abc import ABC, abstractmethod
from collections import deque

from ._decoder import Decoder
from ._records import Record, Totals
from ._symbols import Shortfall


class Source(ABC):
    """A stream. Its methods are for one thread at a time; its attributes are for any."""

    def __init__(self, fd: int | None) -> None:
        self.fd = fd
        """To wait on when a fetch has found nothing."""
        self.decoder = Decoder()
        self.pending: deque[Record] = deque()
        """Fetched, and not yet handed to the user."""
        self.totals = Totals()
        self.finished = False

    @abstractmethod
    def fetch(self) -> bool:
        """Moves on by a bounded amount, into `pending`. False if nothing was at hand."""

    @abstractmethod
    def shortfalls(self) -> list[Shortfall]: ...

    @abstractmethod
    def close(self) -> None: ...
