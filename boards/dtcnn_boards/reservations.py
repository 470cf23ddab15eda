"""The resources that a device must keep free for logic other than the core."""

import math
import re
from collections.abc import Mapping

from dtcnn.cost.resources import Resources
from dtcnn.errors import InputError, Keyword

type Reservations = Mapping[str, Resources]
"""Maps the name of each part of a top level, other than the core, to its resources."""

BOARD_RESERVATIONS: Reservations = {"serial link": Resources(luts=800, ffs=400, brams=2, dsps=0)}
"""The parts of the top level that `build` puts around a core."""

_AMOUNT_PATTERN = r"(?:([a-z]+)=)?(\d{1,9})(%?)"


def subtract_reservations(capacity: Resources, reservations: Reservations) -> Resources:
    """Return what `reservations` leave of `capacity`. A count may be negative."""
    counts = zip(capacity, *reservations.values(), strict=True)
    return Resources(*(available - sum(reserved) for available, *reserved in counts))


def parse_reserve(reserve: str | Resources, capacity: Resources) -> Resources:
    """Return the resources of `reserve`, such as "luts=2000,brams=4", "brams=25%" or "20%".

    Percentages are of `capacity`. Raises `InputError` if `reserve` is invalid.
    """
    if isinstance(reserve, Resources):
        reserve = ",".join(f"{key}={count}" for key, count in reserve.to_dict().items())
    counts: dict[str, int] = {}
    for item in re.sub(r"\s", "", reserve.lower()).split(","):
        match = re.fullmatch(_AMOUNT_PATTERN, item)
        keys = [] if not match else [match[1]] if match[1] else Resources._fields * bool(match[3])
        if not (match and keys) or not set(keys) <= set(Resources._fields) - counts.keys():
            raise InputError(
                t"{Keyword('reserve')} must be like 20% or luts=2000,brams=4, with each of"
                t" {', '.join(Resources._fields)} at most once, got {reserve!r}"
            )
        for key in keys:
            amount = int(match[2])
            counts[key] = math.ceil(getattr(capacity, key) * amount / 100) if match[3] else amount
    return Resources(*(counts.get(key, 0) for key in Resources._fields))
