"""FPGA resource counts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

RESOURCE_TITLES = {"luts": "LUTs", "ffs": "flip-flops", "brams": "block RAMs", "dsps": "DSP blocks"}


class Utilisation(NamedTuple):
    """The used and the available count of the resource `key`, a field name of `Resources`."""

    key: str
    used: int
    available: int

    @property
    def title(self) -> str:
        return RESOURCE_TITLES[self.key]

    @property
    def fraction(self) -> float:
        return self.used / self.available if self.available else math.inf if self.used else 0


class Resources(NamedTuple):
    """Counts of LUTs, flip-flops, block RAMs and DSP blocks."""

    luts: int
    ffs: int
    brams: int
    dsps: int

    def to_dict(self) -> dict[str, int]:
        return self._asdict()

    def iter_utilisation(self, capacity: Resources) -> Iterator[Utilisation]:
        """Yield the utilisation of each resource of `capacity`."""
        return map(Utilisation, self._fields, self, capacity, strict=True)

    def find_bottleneck(self, capacity: Resources) -> Utilisation:
        """Return the resource that uses the largest fraction of `capacity`."""
        return max(self.iter_utilisation(capacity), key=lambda resource: resource.fraction)

    def is_within(self, capacity: Resources) -> bool:
        """Return whether no count exceeds its counterpart in `capacity`."""
        return all(used <= available for _, used, available in self.iter_utilisation(capacity))
