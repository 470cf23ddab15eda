"""Which figures a sweep gets, and their names."""

from collections.abc import Iterator, Sequence

from dtcnn_cli.studies import metrics
from dtcnn_cli.studies.groups import ETA_AXIS, NumericAxis, SweepGroups
from dtcnn_cli.studies.metrics import Metric
from dtcnn_cli.studies.pareto import CostStudy
from dtcnn_cli.studies.plots.curves import create_curve_plots
from dtcnn_cli.studies.plots.dots import create_dot_plots
from dtcnn_cli.studies.plots.error_map import create_error_maps
from dtcnn_cli.studies.plots.page import Plot
from dtcnn_cli.studies.plots.pareto_front import create_pareto_plots
from dtcnn_cli.studies.plots.status_map import create_status_maps
from dtcnn_cli.studies.point_table import PointTable


def create_plots(groups: SweepGroups, cost_study: CostStudy) -> Iterator[Plot]:
    """Yield the plots one at a time. The caller applies `STYLE`."""

    def plot_metrics(
        name: str,
        caption: str,
        plotted: Sequence[Metric],
        axis: NumericAxis | None,
        points: PointTable = groups.points,
    ) -> Iterator[Plot]:
        if axis is None:
            return create_dot_plots(groups, points, plotted, name, caption)
        return create_curve_plots(groups, points, axis, plotted, name, caption)

    if not len(groups.results):
        return
    plotted: Sequence[Metric]
    main_axis = next(iter(groups.numeric_axes), None)
    caption = "How often convergence fails, as a percentage of the runs."
    yield from plot_metrics("convergence", caption, metrics.CONVERGENCE_RATES, main_axis)
    caption = "The error in y by its cause."
    yield from plot_metrics("error", caption, metrics.ERROR_COMPONENTS, main_axis)
    wrong_pixels = metrics.TARGET_WRONG_PIXELS if groups.grid.targets else metrics.WRONG_PIXELS
    if groups.grid.targets:
        caption = "The error against the target images."
        yield from plot_metrics("target", caption, (wrong_pixels, groups.score), main_axis)
    if main_axis and len(groups.split_arithmetics(groups.results)) > 1:
        plotted = (*metrics.CONVERGENCE_RATES, groups.score)
        yield from plot_metrics("comparison", "The arithmetics side by side.", plotted, None)
    other_axes = [axis for axis in groups.numeric_axes[1:] if axis != ETA_AXIS]
    for number, axis in enumerate(other_axes, 1):
        caption = f"Error and convergence along the axis {groups.varied_names[axis.factor]}."
        plotted = (groups.score, wrong_pixels, metrics.CYCLE, metrics.STALLED)
        yield from plot_metrics(f"axis-{number}", caption, plotted, axis)
    template_axes = [axis for axis in groups.numeric_axes if axis.kind in ("coefficient", "steps")]
    if len(template_axes) > 1:
        yield from create_error_maps(groups, *template_axes[:2])
    yield from create_pareto_plots(groups, cost_study)
    step_axis = ETA_AXIS if ETA_AXIS in groups.numeric_axes else main_axis
    for number, ((title,), points) in enumerate(groups.points.split("title").items(), 1):
        yield from create_status_maps(groups, points, title, f"map-{number}")
        caption = f"Step counts of the runs that settled or converged: {title}."
        plotted = (metrics.SETTLED_STEP, metrics.CONVERGED_STEP)
        yield from plot_metrics(f"steps-{number}", caption, plotted, step_axis, points)
