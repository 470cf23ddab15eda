import numpy as np
import pytest

import dtcnn
from dtcnn.errors import ToolError
from dtcnn.toolchain import tools
from dtcnn_rtl import generate
from dtcnn_sim import cxxrtl, verify
from dtcnn_sim.cxxrtl.postprocess import postprocess_cxxrtl

REGISTER_SLICE = """
module adder(input [69:0] a, output [69:0] sum); assign sum = a + 1; endmodule
module slice(input clk, input pin, output reg echo, input [69:0] i_data, input i_valid,
             output i_ready, output reg [69:0] o_data, output reg o_valid = 0, input o_ready);
  wire [69:0] next;
  adder plus(i_data, next);
  assign i_ready = !o_valid || o_ready;
  always @(posedge clk) if (i_ready) {o_valid, o_data} <= {i_valid, next};
  always @(posedge clk) echo <= !pin;
endmodule
"""


@pytest.fixture(scope="module")
def model():
    return cxxrtl.build([REGISTER_SLICE], "slice", clock="clk", watch=["plus.sum"])


def test_item_access_reads_and_sets_ports_and_watched_signals(model):
    with cxxrtl.Simulation(model) as simulation:
        simulation["i_data"] = 2**69 + 5
        simulation["i_valid"] = 1
        assert (simulation["plus.sum"], simulation["o_valid"]) == (2**69 + 6, 0)
        simulation.tick()
        assert (simulation["o_data"], simulation["i_ready"]) == (2**69 + 6, 0)
        with pytest.raises(ToolError, match="no port named absent"):
            simulation["absent"]


def test_streams_transfer_every_beat_under_random_stalls(model):
    rng = np.random.default_rng(1)
    data = rng.integers(0, 2**31, 40_000)
    with cxxrtl.Simulation(model) as simulation:
        pauses = rng.random((2, 101)) < 0.4
        source = simulation.attach_source(
            {"i_data": data}, valid="i_valid", ready="i_ready", pauses=pauses[0]
        )
        sink = simulation.attach_sink(
            ["o_data"], valid="o_valid", ready="o_ready", pauses=pauses[1]
        )
        assert simulation.tick(10**6, until=(sink, len(data)))
        assert not simulation.tick(100, until=(sink, len(data) + 1))
        beats, cycles = sink.read_beats()
    assert np.array_equal(beats["o_data"][:, 0], data + 1)
    assert (cycles > source.cycles).all()
    assert cycles[-1] > 1.5 * len(data)


def test_streams_without_handshake_transfer_one_beat_per_cycle(model):
    with cxxrtl.Simulation(model) as simulation:
        simulation.attach_source({"pin": [1, 0, 0, 1]})
        sink = simulation.attach_sink(["echo"])
        simulation.tick(6)
        assert sink.read_beats()[0]["echo"][1:, 0].tolist() == [0, 1, 1, 0, 0]


def test_verilog_syntax_error_raises_tool_error():
    with pytest.raises(ToolError, match=r"yosys failed: .*syntax error"):
        cxxrtl.build(["module broken(;"], "broken", clock="clk")


def test_missing_compiler_error_has_install_hint(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert tools.YOSYS.get_command()
    with pytest.raises(ToolError, match="apt install g"):
        tools.COMPILER.get_command()


# Each instance has a shift register, two registers that swap, a memory with two write ports that is
# read in the same cycle, and a combinational, a registered and a partly registered output.
UNIT = """
module invert(input [7:0] a, output [7:0] y); assign y = ~a; endmodule
module unit(input tick, input [7:0] in, output [7:0] sum, output reg [7:0] late = 9,
            output [7:0] mixed);
  reg [7:0] first = 1, second = 2, left = 3, right = 4;
  reg [7:0] words [0:3];
  wire [7:0] inverse;
  invert inverter(in, inverse);
  assign sum = inverse + second + words[in[1:0]];
  assign mixed = {left[3:0], in[3:0]};
  always @(posedge tick) begin
    {first, second} <= {in, first};
    {left, right} <= {right + first, left};
    words[in[3:2]] <= second;
    if (in[7]) words[in[5:4]] <= right;
    late <= words[first[1:0]] ^ left;
  end
endmodule
module pair(input clk, input [7:0] in, output [7:0] out);
  wire [7:0] sum0, late0, mixed0, sum1, late1, mixed1;
  reg [7:0] previous = 0;
  unit unit0(clk, in ^ FEEDBACK, sum0, late0, mixed0);
  unit unit1(CLOCK, sum0 + late0 + mixed0, sum1, late1, mixed1);
  always @(posedge clk) previous <= sum1;
  assign out = sum1 + late1 + mixed1;
endmodule
"""


class UnitModel:
    def __init__(self):
        self.first, self.second, self.left, self.right, self.late = 1, 2, 3, 4, 9
        self.words = [0] * 4

    def compute_outputs(self, value):
        total = (~value + self.second + self.words[value & 3]) & 255
        return total, self.late, (self.left & 15) << 4 | value & 15

    def apply_clock_edge(self, value):
        self.late = self.words[self.first & 3] ^ self.left
        self.words[value >> 2 & 3] = self.second
        if value & 128:
            self.words[value >> 4 & 3] = self.right
        self.left, self.right = (self.right + self.first) & 255, self.left
        self.first, self.second = value, self.first


def simulate_pair(inputs, feedback):
    units = UnitModel(), UnitModel()
    previous = 0
    for value in inputs:
        first_input = value ^ (previous if feedback == "previous" else units[1].late)
        second_input = sum(units[0].compute_outputs(first_input)) & 255
        outputs = units[1].compute_outputs(second_input)
        yield sum(outputs) & 255
        previous = outputs[0]
        units[0].apply_clock_edge(first_input)
        units[1].apply_clock_edge(second_input)


@pytest.mark.parametrize(
    ("shared_modules", "feedback", "waveform"),
    [
        ((), "previous", False),
        (("unit", "invert", "absent"), "previous", False),
        (("unit", "invert"), "previous", True),
        # This loop through both instances needs several passes.
        (("unit", "invert"), "late1", False),
    ],
)
def test_shared_modules_simulate_like_a_reference_model(
    shared_modules, feedback, waveform, tmp_path
):
    source = UNIT.replace("FEEDBACK", feedback).replace("CLOCK", "clk")
    options = {"shared_modules": shared_modules, "waveform": waveform, "fast_compile": True}
    inputs = np.random.default_rng(2).integers(0, 256, 500).tolist()
    with cxxrtl.Simulation(cxxrtl.build([source], "pair", clock="clk", **options)) as simulation:
        if waveform:
            simulation.record_waveform(tmp_path / "pair.vcd", 1, 100)
        simulation.attach_source({"in": inputs})
        sink = simulation.attach_sink(["out"])
        simulation.tick(len(inputs))
        outputs = sink.read_beats()[0]["out"][:, 0].tolist()
    assert outputs == list(simulate_pair(inputs, feedback))
    if waveform:
        assert "$scope module unit1 $end" in (tmp_path / "pair.vcd").read_text()


class BuildAbortedError(Exception):
    """Carries the result of the rewriting out of a build, before the slow compilation."""


@pytest.fixture
def abort_before_compilation(monkeypatch, tmp_path):
    def raise_result(code, clock):
        raise BuildAbortedError(postprocess_cxxrtl(code, clock)[1])

    monkeypatch.setenv("DTCNN_CACHE", str(tmp_path))
    monkeypatch.setitem(cxxrtl.build.__globals__, "postprocess_cxxrtl", raise_result)


@pytest.mark.usefixtures("abort_before_compilation")
@pytest.mark.parametrize(
    ("feedback", "clock", "expected"),
    [("previous", "clk", True), ("late1", "clk", False), ("previous", "clk & in[0]", False)],
)
def test_loop_or_gated_clock_of_an_instance_needs_several_passes(feedback, clock, expected):
    source = UNIT.replace("FEEDBACK", feedback).replace("CLOCK", clock)
    with pytest.raises(BuildAbortedError, match=str(expected)):
        cxxrtl.build([source], "pair", clock="clk", shared_modules=["unit"])


@pytest.mark.usefixtures("abort_before_compilation")
@pytest.mark.parametrize(
    "hardware",
    [
        {"lanes": 4, "rows": 2, "family": "ecp5"},
        {"lanes": 2, "core": "engine"},
        {"lanes": 2, "programmable": True},
    ],
)
def test_generated_cores_with_shared_modules_take_a_single_pass(hardware):
    design = dtcnn.load("hole-filler").replace(hardware={"stages": 4, **hardware})
    core = generate(design, (32, 8))
    assert any("_stage" in name for name in core.repeated_modules)
    with pytest.raises(BuildAbortedError, match="True"):
        verify(core)


def test_partly_driven_registers_keep_their_initial_values():
    # Submodules named `top`, and shared ones without a used instance, must not disturb the build.
    source = """
    module top(input clk, input [3:0] in, output reg [7:0] narrowed = 3);
      always @(posedge clk) narrowed <= in;
    endmodule
    module unused(input [3:0] in, output [3:0] inverse); assign inverse = ~in; endmodule
    module parent(input clk, input [3:0] in, output [7:0] narrowed, output reg [7:0] halves = 90);
      wire [3:0] inverse;
      top child(clk, in, narrowed);
      unused other(in, inverse);
      always @(posedge clk) halves[3:0] <= in;
      always @(posedge clk) halves[7:4] <= halves[3:0];
    endmodule
    """
    model = cxxrtl.build([source], "parent", clock="clk", shared_modules=["unused"])
    with cxxrtl.Simulation(model) as simulation:
        simulation["in"] = 1
        assert (simulation["narrowed"], simulation["halves"]) == (3, 0x5A)
        simulation.tick()
        assert (simulation["narrowed"], simulation["halves"]) == (1, 0xA1)
