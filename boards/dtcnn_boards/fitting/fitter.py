"""The choice among the candidates of a search, with routing where estimates do not decide."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from dtcnn.cost.resources import Resources
from dtcnn.errors import CheckError, Keyword
from dtcnn.schema.design import Design
from dtcnn.schema.overrides import state_hardware
from dtcnn.schema.program import Program
from dtcnn.toolchain.temp_directories import create_temp_directory
from dtcnn_boards.bitstream.builder import build
from dtcnn_boards.display.resources import FRAME_STORE
from dtcnn_boards.fitting.clock import AssumedClock
from dtcnn_boards.fitting.options import USER_LOGIC, FitOptions
from dtcnn_boards.fitting.result import Fit
from dtcnn_boards.reservations import (
    subtract_reservations,
)
from dtcnn_boards.synthesis.capacity import CapacityError, compute_usable_capacity
from dtcnn_boards.synthesis.dsp_selection import suggest_dsp_products
from dtcnn_boards.synthesis.estimate import ResourceEstimate
from dtcnn_boards.synthesis.fit_search import FitCandidate, FitSearch, Layout
from dtcnn_boards.synthesis.pipeline_estimate import distribute_stages
from dtcnn_boards.synthesis.synthesise import synthesise

_MAX_UNROUTED_PIXEL_MHZ = 50
"""Above this, the display's own logic may miss timing in a full device."""
_UNMEASURED_DERATING = 0.9
"""A layout is synthesised only if its scaled throughput beats the best measured by this margin."""


class Fitter:
    """Turns the candidates of a `FitSearch` into a result, and routes it where necessary."""

    def __init__(
        self, search: FitSearch, options: FitOptions, get_clock: Callable[[], AssumedClock]
    ) -> None:
        self._search = search
        self._options = options
        self._get_clock = get_clock
        self._capacity = subtract_reservations(
            compute_usable_capacity(options.device), options.reserved
        )
        self._min_frames_per_s = options.video_mode.frames_per_s if options.video_mode else 0

    def select_fit(self, *, route: bool) -> Fit:
        """Return the best configuration. With `route`, its figures are those of the router."""
        if best := self._search.find_best(self._capacity, self._compute_score):
            fitter, best = self._find_deeper_dsp_core(best) or (self, best)
            return fitter._finish_candidate(best, route=route)
        fastest = self._find_fastest(self._capacity)
        if fastest is None:
            raise self._create_capacity_error()
        options = self._options
        if not options.measures_clock:
            raise self._create_rate_error(self._create_fit(fastest))
        # The assumed clock and the limit on logic are margins, so only routing rules a rate out.
        full_capacity = subtract_reservations(options.device.capacity, options.reserved)
        densest = self._find_fastest(full_capacity) or fastest
        max_clock = AssumedClock(options.device.ram_mhz, "the block RAM's limit")
        upper_bound = self._create_fit(densest, max_clock)
        if upper_bound.frames_per_s < self._min_frames_per_s:
            raise self._create_rate_error(upper_bound)
        is_denser = densest.layout.lanes > fastest.layout.lanes
        return self._route_first_feasible([fastest, densest] if is_denser else [fastest])

    def _finish_candidate(self, candidate: FitCandidate, *, route: bool) -> Fit:
        if display := self._options.display:
            max_mhz = min(_MAX_UNROUTED_PIXEL_MHZ, self._get_clock().mhz)
            route = route or display.clocks.pixel_mhz > max_mhz
        return self._route_first_feasible([candidate]) if route else self._create_fit(candidate)

    def _find_deeper_dsp_core(self, best: FitCandidate) -> tuple[Fitter, FitCandidate] | None:
        """Return a design with DSP products and its candidate, if that has more stages."""
        estimate = self._search.measure_layout(best.layout)
        if self._search.has_fixed_depth or not isinstance(estimate, ResourceEstimate):
            return None
        if not (count := suggest_dsp_products(estimate, best.stages, self._capacity)):
            return None
        options = self._options
        design = state_hardware(self._search.design, {"dsp_products": count})
        search = FitSearch(design, options.device, best.layout.lanes, options.progress)
        candidate = search.find_best(self._capacity, self._compute_score)
        if candidate is None or candidate.stages <= best.stages:
            return None
        return Fitter(search, options, self._get_clock), candidate

    def _compute_score(self, candidate: FitCandidate) -> float:
        """Return the depth if the target is met, or without one the updates per clock cycle."""
        if self._options.video_mode:
            frames_per_s = self._get_clock().mhz * 1e6 / candidate.frame_period
            return candidate.stages if frames_per_s >= self._min_frames_per_s else 0
        derating = 1 if candidate.is_measured else _UNMEASURED_DERATING
        return derating * candidate.stages / candidate.frame_period

    def _find_fastest(self, capacity: Resources) -> FitCandidate | None:
        return self._search.find_best(capacity, lambda candidate: candidate.layout.lanes)

    def _create_design(self, layout: Layout, stages: int) -> Design | Program:
        return distribute_stages(state_hardware(self._search.design, layout._asdict()), stages)

    def _create_fit(self, candidate: FitCandidate, clock: AssumedClock | None = None) -> Fit:
        options = self._options
        clock = clock or self._get_clock()
        if options.display:
            pixel_mhz = round(options.display.clocks.pixel_mhz, 3)
            basis = f"the pixel clock; the limit is {clock.mhz:g} MHz, {clock.basis}"
            clock = clock._replace(mhz=pixel_mhz, basis=basis)
        estimate = self._search.measure_layout(candidate.layout)
        stages = candidate.stages
        frames_per_s = clock.mhz * 1e6 / estimate.predict_frame_period(stages)
        return Fit(
            design=self._create_design(candidate.layout, stages),
            device=options.device,
            resources=estimate.predict_resources(stages),
            clock_mhz=clock.mhz,
            clock_basis=clock.basis,
            frames_per_s=frames_per_s,
            one_pass_assumed=estimate.is_multi_pass,
            cell_updates_per_s=frames_per_s * estimate.count_updates_per_pass(stages),
            board=options.board.name if options.board else None,
            reserved=options.reserved,
            untimed_cells=clock.untimed_cells,
        )

    def _route_first_feasible(self, candidates: list[FitCandidate]) -> Fit:
        """Route `candidates`, each with ever fewer stages, until one fits and meets the target."""
        errors: list[CheckError] = []
        for candidate in candidates:
            for stages in self._iter_stage_counts(candidate):
                try:
                    result = self._route_candidate(replace(candidate, stages=stages))
                except CheckError as error:
                    errors.append(error)
                    continue
                if result.frames_per_s >= self._min_frames_per_s:
                    return result
                errors.insert(0, self._create_rate_error(result))
        raise errors[0]

    def _iter_stage_counts(self, candidate: FitCandidate) -> Iterator[int]:
        stages = candidate.stages
        yield stages
        search = self._search
        while not search.has_fixed_depth and (stages := stages * 3 // 4) >= search.min_stages:
            yield stages

    def _route_candidate(self, candidate: FitCandidate) -> Fit:
        options = self._options
        device = options.device
        design = self._create_design(candidate.layout, candidate.stages)
        options.progress(
            f"routing {candidate.stages} stages x {candidate.layout.lanes} lanes", 0, None
        )
        if options.board:
            with create_temp_directory() as directory:
                built = build(
                    design,
                    options.board.name,
                    directory,
                    display=options.display and options.display.mode,
                    progress=options.progress,
                )
            if built.error:
                raise built.error
            if built.frame_store_error and FRAME_STORE in options.reserved:
                raise built.frame_store_error
            resources = built.resources
            fmax_mhz = built.manifest.fmax_mhz
            untimed_cells = built.manifest.untimed_cells
        else:
            core = synthesise(design, device.name, speed=device.speed, progress=options.progress)
            resources = core.resources
            fmax_mhz = core.fmax_mhz
            untimed_cells = core.untimed_cells
        assert fmax_mhz is not None
        unrouted_parts = {
            name: part for name, part in options.reserved.items() if name == USER_LOGIC
        }
        if not resources.is_within(subtract_reservations(device.capacity, unrouted_parts)):
            raise CapacityError(t"the routed core leaves less than {Keyword('reserve')} requires")
        clock = AssumedClock(fmax_mhz, "the routed Fmax", untimed_cells)
        if options.clock_mhz is not None and options.clock_mhz <= fmax_mhz:
            basis = f"as given; the routed Fmax is {fmax_mhz:g} MHz"
            clock = AssumedClock(options.clock_mhz, basis, untimed_cells)
        return replace(self._create_fit(candidate, clock), resources=resources, routed=True)

    def _create_capacity_error(self) -> CapacityError:
        stages = self._search.min_stages
        estimate = self._search.base_estimate
        resource = estimate.predict_resources(stages).find_bottleneck(self._capacity)
        reserved = self._options.reserved
        qualifier = f" beside the {' and the '.join(reserved)}" if reserved else ""
        return CapacityError(
            t"the design does not fit: {stages} stages x {estimate.lanes} lanes need"
            t" about {resource.used:,} {resource.title} and the {self._options.device.name} has"
            t" {resource.available:,} usable{qualifier}; use a smaller {Keyword('size')}, fewer"
            t' frac_bits, a larger device, or core = "engine" with a lower {Keyword("stages")}'
        )

    def _create_rate_error(self, fastest: Fit) -> CheckError:
        return CheckError(
            t"the {fastest.device.name} cannot reach {self._min_frames_per_s:g} frames/s: the"
            t" maximum is {fastest.frames_per_s:,.1f}, with {fastest.design.hardware.lanes} lanes"
            t" at {fastest.clock_mhz:g} MHz ({fastest.clock_basis}); use a lower"
            t" {Keyword('stages')}, fewer frac_bits, or a larger device"
        )
