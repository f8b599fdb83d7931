"""Whole call stacks of unmodified Linux programs, sampled from inside the kernel.

`Sampler` takes samples, `attach` gets them from a server, and `open` from a capture. Each gives a
`Reader`. Reading a capture works on any system; the rest needs the compiled part, and so Linux.
"""

from ._constants import VERSION as __version__
from ._control import Client, Sampler, attach
from ._errors import (
    CutShortError,
    DamagedError,
    OptionError,
    StreamError,
    UnavailableError,
    VersionError,
)
from ._extension import COMPILED
from ._open import load, open, open_ring
from ._reader import Reader
from ._records import (
    Exit,
    Header,
    Process,
    Record,
    Release,
    Retirement,
    Sample,
    SampleFlags,
    StreamWarning,
    Target,
    TargetInfo,
    Totals,
    Watermark,
)
from ._report import Profile, formats
from ._stack import Frame, Stack
from ._symbols import Names, Shortfall, Symbols
from ._tables import Tally

__all__ = [
    "COMPILED",
    "Client",
    "CutShortError",
    "DamagedError",
    "Exit",
    "Frame",
    "Header",
    "Names",
    "OptionError",
    "Process",
    "Profile",
    "Reader",
    "Record",
    "Release",
    "Retirement",
    "Sample",
    "SampleFlags",
    "Sampler",
    "Shortfall",
    "Stack",
    "StreamError",
    "StreamWarning",
    "Symbols",
    "Tally",
    "Target",
    "TargetInfo",
    "Totals",
    "UnavailableError",
    "VersionError",
    "Watermark",
    "__version__",
    "attach",
    "formats",
    "load",
    "open",
    "open_ring",
]
