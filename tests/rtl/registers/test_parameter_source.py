"""The engine with parameters from registers, a combination that no design file selects yet."""

import dtcnn
from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.engine.top import EngineTop
from dtcnn_rtl.registers.parameter_source import create_parameter_source
from dtcnn_sim import verify
from support.programmable_designs import create_core_design


def test_engine_with_register_parameters_equals_the_model(fastest_simulator):
    approved = dtcnn.approve(create_core_design(hardware={"width": 4, "height": 3}, steps=3))
    geometry = StreamGeometry(approved.size, approved.size, 1)
    top = EngineTop(ModuleLibrary("cnn"), create_parameter_source(approved), geometry, 1)
    core = top.create_core(approved)
    result = verify(core, simulator=fastest_simulator, thorough=True)
    assert not result.failures
    assert result.steps == 3
    assert result.check("register bus").verdict == "passed"
