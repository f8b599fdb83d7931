"""What the soak tests share: whether a recorder's use of resources has levelled off."""

PARTS = 10


def check_level(peaks, seconds, **slacks):
    """`peaks` has, for each part of the time, the most of each resource that `slacks` names.

    The halves are compared, and then the end with the middle: the first two parts may have a peak
    in which tables are built, and that would hide any growth.
    """
    print("minute", *(f"{name:>12}" for name in slacks), "  (the most of each)")
    for part, peak in enumerate(peaks, 1):
        print(f"{part * seconds / PARTS / 60:6.1f}", *(f"{value:12.1f}" for value in peak))
    for (name, slack), values in zip(slacks.items(), zip(*peaks, strict=True), strict=True):
        assert max(values[PARTS // 2 :]) <= max(values[: PARTS // 2]) + slack, f"{name} has grown"
        assert max(values[-3:]) <= max(values[2:-3]) + slack, f"{name} keeps growing"
