"""Cached place-and-route with nextpnr, and the parsing of its report."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dtcnn.cost.resources import RESOURCE_TITLES, Resources
from dtcnn.errors import CheckError, InputError, Keyword, ToolError
from dtcnn.progress import Progress, ignore_progress
from dtcnn.toolchain.cache import compute_cache_key, ensure_cache_entry
from dtcnn.toolchain.tools import YowaspTool
from dtcnn_boards.synthesis.capacity import CAPACITY_HINTS, CapacityError, check_capacity
from dtcnn_boards.synthesis.netlist import Netlist
from dtcnn_boards.synthesis.timing_corrections import (
    TimingCorrection,
    compute_timing_correction,
    list_correction_arguments,
)
from dtcnn_boards.synthesis.timing_graph import TimingArc, TimingPath, sum_delays

LOG_FILENAME = "nextpnr.log"
REPORT_FILENAME = "report.json"
MAX_SEED = 2**31 - 1
PLACERS = ("heap", "static", "sa")

_MIN_LUTS_FOR_FAMILY_PLACER = 1500
"""With fewer LUTs, the heap placer already reaches the block RAM's clock limit."""
_MAX_LUTS_FOR_HEAP_PLACER = 25_000
"""The heap placer packs logic densely, which can make routing a larger core take hours."""
_MAX_STALLED_REPORTS = 500
"""The router can rip up the same nets indefinitely. It reports once per 1,000 iterations."""


@dataclass(frozen=True)
class PlacerOptions:
    """nextpnr's random seed and placement algorithm."""

    seed: int = 1
    placer: str | None = None
    """One of `PLACERS`. The default is the best for the device and the netlist."""
    has_slack: bool = False
    """Whether timing has ample slack, so that the default is the placer with less run time."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(t"{Keyword('seed')} must be from 0 to {MAX_SEED:,}, got {self.seed}")
        if self.placer not in (None, *PLACERS):
            raise InputError(
                t"{Keyword('placer')} must be one of {', '.join(PLACERS)}, got {self.placer!r}"
            )

    def to_arguments(self, netlist: Netlist) -> list[str]:
        """Return the nextpnr arguments for placing `netlist`."""
        resources = netlist.resources
        prefers_heap = resources.dsps or self.has_slack
        max_luts = _MAX_LUTS_FOR_HEAP_PLACER if prefers_heap else _MIN_LUTS_FOR_FAMILY_PLACER
        default_placer = "heap" if resources.luts < max_luts else netlist.device.family.placer
        return ["--seed", str(self.seed), "--placer", self.placer or default_placer]


@dataclass(frozen=True)
class PnrResult:
    """The output of one nextpnr run. A value that its report lacks raises `ToolError`."""

    netlist: Netlist
    directory: Path
    """Contains nextpnr's log, its report, and any other requested output."""
    secondary_clock: str | None = None
    """The net of a second clock, as nextpnr names it. Only `compute_secondary_mhz` covers it."""

    @cached_property
    def _report(self) -> Any:
        return json.loads((self.directory / REPORT_FILENAME).read_text(encoding="utf-8"))

    @contextmanager
    def _translate_report_errors(self, value_name: str) -> Iterator[None]:
        try:
            yield
        except LookupError, ValueError, FileNotFoundError:
            path = self.directory / REPORT_FILENAME
            raise ToolError(f"nextpnr reported no {value_name} in {path}") from None

    @property
    def resources(self) -> Resources:
        """nextpnr's counts, or Yosys's for a resource that nextpnr does not report."""
        family = self.netlist.device.family
        counts = {}
        for key, primary_site in family.sites.items():
            sites = (primary_site, *family.extra_lut_sites) if key == "luts" else (primary_site,)
            with self._translate_report_errors(f"count of {RESOURCE_TITLES[key]}"):
                counts[key] = sum(self._report["utilization"][site]["used"] for site in sites)
        return self.netlist.resources._replace(**counts)

    @cached_property
    def _correction(self) -> TimingCorrection:
        with self._translate_report_errors("cell delays"):
            return compute_timing_correction(self.netlist, self.directory)

    @property
    def untimed_cells(self) -> tuple[str, ...]:
        """The cell types with unknown delays. With any, each frequency is only an upper bound."""
        return self._correction.untimed_cells

    @property
    def routed_mhz(self) -> float:
        """The maximum clock frequency according to nextpnr and to the corrected paths."""
        with self._translate_report_errors("clock frequency"):
            clocks = self._report["fmax"]
            mhz = float(
                min(clocks[net]["achieved"] for net in clocks.keys() - {self.secondary_clock})
            )
        corrected_path = self._correction.slowest_path
        return min(mhz, 1000 / sum_delays(corrected_path)) if corrected_path else mhz

    @property
    def fmax_mhz(self) -> float:
        """`routed_mhz`, capped by the block RAM's clock limit."""
        return min(self.routed_mhz, self.netlist.clock_limit_mhz or self.routed_mhz)

    def compute_secondary_mhz(self, crossing_cycles: int) -> float:
        """Return the maximum frequency of `secondary_clock`.

        A path into its domain from another may take `crossing_cycles` of its cycles.
        """
        edge = f"posedge {self.secondary_clock}"
        with self._translate_report_errors(f"frequency of {self.secondary_clock}"):
            crossing_ns = max(
                sum(arc["delay"] for arc in path["path"])
                for path in self._report["critical_paths"]
                if path["from"] != path["to"] == edge
            )
            mhz = self._report["fmax"][self.secondary_clock]["achieved"]
            return float(min(mhz, 1000 * crossing_cycles / crossing_ns))

    @property
    def critical_path(self) -> TimingPath:
        """The slowest register-to-register path."""
        with self._translate_report_errors("critical path"):
            paths = [
                tuple(
                    TimingArc(
                        arc["type"], round(arc["delay"], 3), arc.get("net") or arc["to"]["cell"]
                    )
                    for arc in path["path"]
                )
                for path in self._report["critical_paths"]
                if path["from"] == path["to"] not in ("<async>", f"posedge {self.secondary_clock}")
            ]
            return max(max(paths, key=sum_delays), self._correction.slowest_path, key=sum_delays)


def place_and_route(
    netlist: Netlist,
    arguments: Sequence[str],
    constraints: Mapping[str, str],
    progress: Progress = ignore_progress,
) -> PnrResult:
    """Run nextpnr on `netlist` with the additional `arguments`.

    `constraints` maps file names to their text. Raises `CapacityError` if the design does not fit,
    and `CheckError` if the router stalls.
    """
    check_capacity(netlist.resources, netlist.device)
    router = YowaspTool.from_name(str(netlist.device.family.router))
    arguments = [*netlist.device.router_arguments, *arguments, "--json", "top.json"]
    arguments += ["--report", REPORT_FILENAME, "--log", LOG_FILENAME, "--timing-allow-fail"]
    if "--pack-only" not in arguments:
        arguments += list_correction_arguments(netlist)

    def run_router(directory: Path) -> None:
        shutil.copy(netlist.directory / "top.json", directory)
        for name, text in constraints.items():
            (directory / name).write_text(text, encoding="utf-8")
        (directory / LOG_FILENAME).touch()
        progress("placing", 0, None)
        try:
            router.run(arguments, directory, on_output_line=RouterMonitor(progress).parse_line)
        except ToolError:
            _check_log_for_overflow(netlist, (directory / LOG_FILENAME).read_text(encoding="utf-8"))
            raise
        (directory / "top.json").unlink()

    netlist_hash = hashlib.sha256((netlist.directory / "top.json").read_bytes()).hexdigest()
    key = compute_cache_key(
        netlist_hash, arguments, sorted(constraints.items()), router.get_version()
    )
    return PnrResult(netlist, ensure_cache_entry("layouts", key, run_router))


def _check_log_for_overflow(netlist: Netlist, log: str) -> None:
    """Raise `CapacityError` if nextpnr's `log` shows that it failed for lack of resources."""
    device = netlist.device
    site_counts = {site: int(count) for site, count in re.findall(r"(\w+): +(\d+)/ *\d+", log)}
    sites = device.family.sites
    required = netlist.resources._replace(
        **{key: site_counts[site] for key, site in sites.items() if site in site_counts}
    )
    check_capacity(required, device)
    if re.search(r"ERROR:.*(legal placement|unable to place|expand region|to route)", log, re.I):
        resource = required.find_bottleneck(device.capacity)
        raise CapacityError(
            f"the design does not fit: nextpnr could not place and route {resource.used:,}"
            f" {resource.title} of the {device.name}'s {resource.available:,};"
            f" {CAPACITY_HINTS[resource.key]}"
        )


class RouterMonitor:
    """Reports the routed arc count to `progress`, and aborts a router that has stalled."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._arc_count = 0
        self._min_unrouted_count = 0
        self._stalled_report_count = 0

    def parse_line(self, line: str) -> None:
        """Process one line of nextpnr's output. Raises `CheckError` if the router has stalled."""
        if match := re.search(r"Routing (\d+) arcs", line):
            self._arc_count = self._min_unrouted_count = int(match[1])
        elif match := re.search(r"\| +(\d+)\| +[\d.]+ +[\d.]+\|", line):
            unrouted_count = int(match[1])
            if unrouted_count < self._min_unrouted_count:
                self._min_unrouted_count = unrouted_count
                self._stalled_report_count = 0
            else:
                self._stalled_report_count += 1
            if self._stalled_report_count > _MAX_STALLED_REPORTS:
                raise CheckError(
                    t"nextpnr's router stalled with {unrouted_count:,} unrouted arcs;"
                    t" try another {Keyword('seed')}, or {CAPACITY_HINTS['luts']}"
                )
            self._progress("routing", max(0, self._arc_count - unrouted_count), self._arc_count)
