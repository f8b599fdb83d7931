"""The report formats."""

import itertools

from ._extension import native, require


def formats() -> list[str]:
    """The formats that `Reader.export` takes."""
    require("exporting")
    return list(
        filter(None, itertools.takewhile(bool, map(native.report_format, itertools.count())))
    )
