"""A simulator owns every table whose address its kernels read."""

import weakref

import dtcnn
from dtcnn.dynamics.lowering.floating import lower_float_continuation
from dtcnn.dynamics.runtime import buffers
from dtcnn.theory.quantised_design import quantise


def test_dirty_table_outlives_its_cache_entry(monkeypatch):
    references = []
    build_uncached_table = buffers.build_dirty_table.__wrapped__

    def build_table(*arguments):
        table, address = build_uncached_table(*arguments)
        references.append(weakref.ref(table))
        return table, address

    monkeypatch.setattr(buffers, "build_dirty_table", build_table)
    config = lower_float_continuation(quantise(dtcnn.load("edge")))
    state_buffers = buffers.StateBuffers(config, (4, 4), 64, overlapped=False)
    assert references[0]() is not None
    del state_buffers
    assert references[0]() is None
