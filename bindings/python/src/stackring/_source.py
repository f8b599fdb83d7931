"""A stream, whether Python reads it from a capture or the C library relays it."""

from abc import ABC, abstractmethod
from collections import deque

from ._decoder import Decoder
from ._records import Record, Totals
from ._symbols import Shortfall, Symbols


class Source(ABC):
    """Its methods are for one thread at a time; its attributes are for any."""

    def __init__(self, fd: int | None, symbols: Symbols) -> None:
        self.fd = fd
        """To wait on when a fetch has found nothing."""
        self.decoder = Decoder(symbols)
        self.pending: deque[Record] = deque()
        """Fetched, and not yet handed to the user."""
        self.totals = Totals()
        self.finished = False

    @abstractmethod
    def fetch(self) -> bool:
        """Moves on by a bounded amount, into `pending`. False if nothing was at hand."""

    def shortfalls(self) -> list[Shortfall]:
        return []

    @abstractmethod
    def close(self) -> None: ...
