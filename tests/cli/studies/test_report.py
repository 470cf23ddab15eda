import csv
import shutil
from itertools import combinations

import matplotlib.style
import numpy as np
import pytest
import tomli_w
from matplotlib.backends.backend_agg import FigureCanvasAgg

import dtcnn
from dtcnn_cli.studies import metrics
from dtcnn_cli.studies.coverage import describe_coverage
from dtcnn_cli.studies.groups import SweepGroups
from dtcnn_cli.studies.latex import escape_latex, to_latex
from dtcnn_cli.studies.pareto import Candidates, CostStudy
from dtcnn_cli.studies.plots.page import STYLE, paginate
from dtcnn_cli.studies.plots.selection import create_plots
from dtcnn_cli.studies.plots.status_map import create_status_maps
from dtcnn_cli.studies.point_table import PointTable
from dtcnn_cli.studies.report import list_report_paths, publish
from dtcnn_cli.studies.tables import ReportTable, create_tables

SPECIAL_CHARACTERS = r"=SUM(1) <b>$\x_1^{$ 50% & #2"
SMOOTHING = {"a": [0.1, 0, 0.1], "b": 0.6, "initial": "input"}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, examples):
    directory = tmp_path_factory.mktemp("published")
    shutil.copy(examples / "denoise.toml", directory / f"{SPECIAL_CHARACTERS}.toml")
    dtcnn.write_image(
        directory / "@image.png", np.tile(np.uint8([[120, 135], [135, 120]]), (10, 10))
    )
    keys = {
        "name": SPECIAL_CHARACTERS,
        "seed": 424242,
        "templates": f"{SPECIAL_CHARACTERS}.toml",
        "images": "@image.png",
        "frac_bits": [6, 8, 11],
        "state_bits": 12,
        "rounding": ["toward-zero", "floor"],
        "eta": [0.5, 1],
    }
    (directory / "study.toml").write_text(tomli_w.dumps(keys))
    return dtcnn.sweep(directory / "study.toml", directory / "out", jobs=1)


@pytest.fixture(scope="module")
def tap_sweep(tmp_path_factory):
    """Two templates, three images with targets, a tap, the step count and two datapaths."""
    images = np.random.default_rng(0).integers(0, 256, (3, 6, 8), np.uint8)
    coupling = {"key": "a", "offset": [0, 1], "symmetry": "point", "values": [0.1, 0.2]}
    study = dtcnn.Study(
        templates=[
            dtcnn.Design(name=name, positive="white", eta=0.5, layers=[SMOOTHING | {"z": z}])
            for name, z in (("plain_blur", 0), ("shifted-blur", 0.3))
        ],
        images=images,
        targets=images // 2 + 64,
        steps=[1, 3],
        datapath=["exact", "per-product"],
        frac_bits=4,
        coefficient=[coupling | {"name": SPECIAL_CHARACTERS}],
    )
    return dtcnn.sweep(study, tmp_path_factory.mktemp("taps"), jobs=1)


def get_tables(sweep):
    groups = SweepGroups.from_sweep(sweep)
    return {table.name: table for table in create_tables(groups, CostStudy.from_groups(groups))}


def get_plots(sweep):
    groups = SweepGroups.from_sweep(sweep)
    with matplotlib.style.context(["default", STYLE]):
        return {plot.name: plot for plot in create_plots(groups, CostStudy.from_groups(groups))}


@pytest.fixture(scope="module")
def plots(sweep):
    return get_plots(sweep)


@pytest.fixture(scope="module")
def tap_plots(tap_sweep):
    return get_plots(tap_sweep)


def list_row_titles(plot):
    return [title for axes in plot.figure.axes if (title := axes.get_title("left"))]


def replace_rows(sweep, rows, monkeypatch):
    monkeypatch.setattr(sweep.journal, "read_rows", lambda: iter(rows))
    return SweepGroups.from_sweep(sweep)


def test_command_writes_all_outputs_with_point_counts_and_escaped_names(cli, sweep, plots):
    outcome = cli(
        "sweep",
        sweep.output_directory.parent / "study.toml",
        "-o",
        sweep.output_directory,
        "--json",
    )
    assert outcome.status == 1
    assert (outcome.json["points"], outcome.json["computed"], outcome.json["failed"]) == (12, 0, 4)
    for plot in ("convergence", "error", "map-1", "steps-1", "pareto"):
        assert (sweep.output_directory / f"{plot}.png").read_bytes().startswith(b"\x89PNG")
        pdf = (sweep.output_directory / f"{plot}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf

    with (sweep.output_directory / "results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 12
    assert (rows[0]["template"], rows[0]["image"]) == (
        f"'={SPECIAL_CHARACTERS[1:]}.toml",
        "'@image.png",
    )

    escaped = r"=SUM(1) \textless{}b\textgreater{}\$\textbackslash{}x\_1\textasciicircum{}\{\$ 50\%"
    assert escaped + r" \& \#2" in (sweep.output_directory / "table.tex").read_text()

    page = (sweep.output_directory / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>$" not in page
    for expected_text in ("424242", f"numpy {np.__version__}", "cannot hold +1", "data:image/png"):
        assert expected_text in page

    tables = get_tables(sweep)
    assert tables["table"].coverage == "Based on 8 of 12 points; 4 left out (4 failed)."
    for table in tables.values():
        source = (sweep.output_directory / f"{table.name}.tex").read_text()
        assert escape_latex(table.coverage) in source
    for plot in plots.values():
        assert plot.figure.texts[-1].get_text().split() == plot.notes.split()
    coverages = [table.coverage for table in tables.values()]
    for coverage in coverages + [plot.notes for plot in plots.values()]:
        assert "of 12 points" in coverage and "4 failed" in coverage
        assert coverage in page


def test_metrics_that_are_based_on_different_points_are_counted_separately(sweep, monkeypatch):
    converged = next(row for row in sweep.rows() if row.status == "converged")
    cycled = converged._replace(status="cycle", converged_step=None)
    rows = [converged, cycled, converged._replace(status="skipped")]
    points = replace_rows(sweep, rows, monkeypatch).points
    assert describe_coverage(points, [metrics.STALLED, metrics.CONVERGED_STEP]).splitlines() == [
        "Stalled: Based on 2 of 3 points; 1 left out (1 skipped).",
        "Steps to converge: Based on 1 of 3 points;"
        " 2 left out (1 skipped, 1 without a fixed point).",
    ]


def test_table_separates_safe_and_unsafe_steps(sweep):
    table = get_tables(sweep)["table"]
    assert list(table.sections) == ["safe step", "unsafe step"]
    for title, eta in (("safe step", 0.5), ("unsafe step", 1)):
        for bits, runs, *percentages in table.sections[title]:
            rows = [row for row in sweep.rows() if (row.eta, row.frac_bits) == (eta, int(bits))]
            flags = [flag for row in rows for flag in (row.energy_rises > 0, row.status == "cycle")]
            assert (runs, percentages) == ("1", ["100" if flag else "0" for flag in flags])


def test_status_map_positions_eta_max_and_status_boxes(sweep, monkeypatch):
    row = next(sweep.rows())._replace(eta_max=0.6)
    statuses = {0.25: ["converged"] * 4, 0.75: ["converged"] + ["cycle"] * 3 + ["skipped"] * 5}
    rows = [row._replace(eta=eta, status=status) for eta in statuses for status in statuses[eta]]
    groups = replace_rows(sweep, rows, monkeypatch)
    (axes,) = next(create_status_maps(groups, groups.points, "Title", "map")).figure.axes
    assert set(axes.lines[0].get_xdata()) == {0.6}
    boxes = [tuple(path.get_extents().bounds) for path in axes.collections[0].get_paths()]
    assert boxes == [(0, -0.5, 0.5, 1), (0.5, -0.5, 0.5, 0.75), (0.5, 0.25, 0.5, 0.25)]


def test_eta_axes_end_at_1(plots):
    for name in ("map-1", "steps-1"):
        assert {axes.get_xlim()[1] for axes in plots[name].figure.axes} == {1}


def test_panel_of_zeros_is_replaced_by_a_note(sweep, plots):
    assert not any(row.coefficient_error for row in sweep.rows())
    assert not any("Coefficient" in axes.get_ylabel() for axes in plots["error"].figure.axes)
    assert "coefficient error" in plots["error"].notes


def test_each_template_and_datapath_has_a_row_and_pooled_axes_are_named(tap_plots):
    assert list_row_titles(tap_plots["target"]) + list_row_titles(tap_plots["target-page2"]) == [
        f"{template}: {datapath} datapath"
        for datapath in ("exact", "per-product")
        for template in ("All templates", "Plain blur", "Shifted blur")
    ]
    assert "Pooled over templates, images, steps." in tap_plots["target"].notes
    assert f"Pooled over templates, images, {SPECIAL_CHARACTERS}." in tap_plots["axis-1"].notes


def test_plots_and_tables_show_the_median_of_their_points(tap_sweep, tap_plots):
    def compute_psnr(template, coupling, step_counts):
        errors = [
            row.target_rms_error
            for row in tap_sweep.rows()
            if template in row.template and row.datapath == "exact"
            if row.coefficients[SPECIAL_CHARACTERS] == coupling
            and row.requested_steps in step_counts
        ]
        return 20 * np.log10(2 / np.median(errors))

    (line,) = tap_plots["target"].figure.axes[3].lines
    expected = [compute_psnr("plain", coupling, (1, 3)) for coupling in (0.1, 0.2)]
    assert list(line.get_ydata()) == pytest.approx(expected)
    (image,) = tap_plots["error-map"].figure.axes[2].images
    assert image.get_array()[1, 0] == pytest.approx(compute_psnr("shifted", 0.1, (3,)))
    sections = get_tables(tap_sweep)["table-axes"].sections
    value, runs, *_, psnr = sections[f"{SPECIAL_CHARACTERS}: exact datapath, toward-zero"][1]
    assert (value, runs, psnr.split()[0]) == ("0.2", "12", f"{compute_psnr('', 0.2, (1, 3)):.1f}")


def test_templates_with_different_datapaths_are_not_pooled(tmp_path):
    exact = dtcnn.Design(name="exact", positive="white", eta=0.5, layers=[SMOOTHING])
    rounded = exact.replace(name="rounded", fixed={"datapath": "per-product"})
    study = dtcnn.Study(templates=[exact, rounded], random_images={"width": 8, "height": 6})
    tables = get_tables(dtcnn.sweep(study, tmp_path, jobs=1))
    assert list(tables["table"].sections) == [
        "exact datapath, safe step",
        "per-product datapath, safe step",
    ]
    (pooled_row,) = tables["table-pareto"].sections["All templates, 2 runs each"]
    assert "exact datapath; per-product datapath" in pooled_row


def test_plot_along_steps_counts_the_points_without_steps_as_not_drawn(tmp_path):
    study = dtcnn.Study(
        templates=dtcnn.Design(positive="white", eta=0.5, layers=[SMOOTHING]),
        random_images={"width": 8, "height": 6},
        case=[{}, {"steps": [1, 2]}],
    )
    notes = get_plots(dtcnn.sweep(study, tmp_path, jobs=1))["error"].notes
    assert "Based on 2 of 2 points" in notes
    assert "Not drawn: 1 further point without a value of steps." in notes


def test_coefficient_axis_is_a_csv_column(tap_sweep):
    with (tap_sweep.output_directory / "results.csv").open(newline="") as file:
        values = [row[f"'{SPECIAL_CHARACTERS}"] for row in csv.DictReader(file)]
    assert values == (["0.1"] * 4 + ["0.2"] * 4) * 6


def test_notebook_display_shows_the_swept_axes_as_text(tap_sweep):
    display = tap_sweep._repr_html_()
    assert all(column in display for column in ("requested_steps", "datapath", "target_psnr_db"))
    assert "&lt;b&gt;" in display and "<b>$" not in display


def test_pareto_table_lists_exactly_the_undominated_settings(tap_sweep):
    rows = [row for row in tap_sweep.rows() if row.template == "plain_blur"]
    settings = {
        runs[0].point: (runs[0].luts, np.sqrt(np.mean([run.target_rms_error**2 for run in runs])))
        for runs in (rows[index::8] for index in range(8))
    }
    expected = [
        (point, f"{error:.3g}")
        for point, (luts, error) in sorted(settings.items(), key=lambda item: item[1])
        if not any(
            other[0] <= luts and other[1] <= error and other != (luts, error)
            for other in settings.values()
        )
    ]
    front = get_tables(tap_sweep)["table-pareto"].sections["Plain blur, 3 runs each"]
    assert 1 < len(expected) < 8
    assert [(int(row[1]), row[-1]) for row in front] == expected


def test_pareto_front_skips_ties_and_settings_with_a_missing_run():
    runs = [(0, 10, 0.5), (1, 10, 0.4), (2, 10, 0.4), (3, 20, 0.4), (4, 30, 0.1)]
    runs += [(5, 5, 0.0), (5, 5, None), (6, None, 0.0)]
    points = PointTable.from_records(
        ({"setting": setting}, {"luts": luts, "error": error, "stages": 1, "ffs": 1, "brams": 0})
        for setting, luts, error in runs
    )
    assert Candidates.from_points(points, "error").find_front("luts").tolist() == [1, 4]


def test_pages_continue_under_numbered_names():
    pages = list(paginate("error", [5, 3, 2, 20], float))
    assert pages == [("error", [5, 3]), ("error-page2", [2]), ("error-page3", [20])]


@pytest.mark.slow
def test_every_report_file_is_recognised_and_its_text_fits(tap_sweep, tap_plots):
    assert publish(tap_sweep) == list_report_paths(tap_sweep.output_directory)
    assert "<b>$" not in (tap_sweep.output_directory / "report.html").read_text()
    for plot in tap_plots.values():
        figure = plot.figure
        FigureCanvasAgg(figure).draw()
        panels = [axes.get_tightbbox() for axes in figure.axes]
        footer = [artist.get_window_extent() for artist in (*figure.legends, figure.texts[-1])]
        for box in panels + footer:
            assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), (
                plot.name
            )
        for first, second in combinations([axes.bbox for axes in figure.axes] + footer, 2):
            assert not first.overlaps(second), plot.name


def test_report_is_written_if_every_point_fails(cli, tmp_path):
    study = 'templates = "edge"\nstate_bits = 4\nrandom_images = {width = 2, height = 2}'
    (tmp_path / "study.toml").write_text(study)
    outcome = cli("sweep", tmp_path / "study.toml", "-o", tmp_path / "out")
    assert outcome.status == 1 and "cannot hold +1" in outcome.out
    assert "Based on 0 of 1 point; 1 left out (1 failed)." in outcome.out
    assert "cannot hold +1" in (tmp_path / "out/report.html").read_text()


def test_wide_table_is_split_between_its_column_groups():
    sections = {
        "both": [["4", *[letter * 30 for letter in "abcd"]]],
        "first": [["4", "1", "2", "", ""]],
    }
    table = ReportTable("t", "", ["Bits", *"wxyz"], sections, "", "", ["floor", "half-up"])
    first, second = to_latex(table).split("\n\n")
    assert "floor" in first and "4 & 1 & 2" in first and "c" * 30 not in first
    assert "half-up" in second and f"4 & {'c' * 30}" in second and "{first}" not in second


def test_long_table_uses_longtable_and_newlines_are_escaped():
    table = ReportTable("t", "", ["a", "b"], {"safe": [["1", "0"]] * 60}, "", "")
    assert "longtable" in to_latex(table)
    assert escape_latex("a\n\nb") == "a  b"
