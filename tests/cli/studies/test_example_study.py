import pytest

import dtcnn
from dtcnn_cli.studies.groups import SweepGroups
from dtcnn_cli.studies.pareto import CostStudy
from dtcnn_cli.studies.tables import create_tables


def list_documented_rows(sweep):
    """Return the rows of the two tables in docs/studies.md, as Markdown."""
    groups = SweepGroups.from_sweep(sweep)
    tables = {table.name: table for table in create_tables(groups, CostStudy.from_groups(groups))}
    comparison = tables["table-comparison"].sections["Random templates: safe step"]
    stall_rows = tables["table-steps"].sections["baseline, safe step"]
    rows = [row[:-1] for row in comparison] + [[row[0], *row[2::2]] for row in stall_rows[::2]]
    return [f"| {' | '.join(row)} |" for row in rows]


@pytest.mark.slow
def test_documented_tables_match_example_study(tmp_path, examples):
    sweep = dtcnn.sweep(examples / "rounding-study.toml", tmp_path)
    assert (sweep.points, sweep.statuses["failed"]) == (30_600, 0)
    manual = (examples.parent / "docs/studies.md").read_text(encoding="utf-8")
    rows = list_documented_rows(sweep)
    assert len(rows) == 17
    assert [row for row in rows if row not in manual] == []
