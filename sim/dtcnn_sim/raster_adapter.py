"""The bench wrapper through which every backend drives a native video core."""

from dataclasses import replace

from dtcnn.schema.video_timing import Blanking
from dtcnn_rtl.core import Port
from dtcnn_sim.bench import BenchConfig
from dtcnn_sim.rendering import render_template

CONTROL_SIGNALS = ("de", "hsync", "vsync")
"""The pins that a beat carries in `s_axis_tuser`, from bit 0."""
_WRAPPER_MODULE = "dtcnn__with_raster"


def wrap_with_raster_adapter(bench: BenchConfig, blanking: Blanking) -> BenchConfig:
    """Return `bench` behind stream ports that never stall, where each beat is one clock cycle.

    Without a beat, DE is low and the syncs are inactive, as with a lost signal.
    """
    port_bits = {port.name: port.bits for port in bench.ports}
    ports = (
        *(port for port in bench.ports if not port.name.startswith("vid_")),
        Port("s_axis_tdata", "input", port_bits["vid_in_data"]),
        Port("s_axis_tuser", "input", len(CONTROL_SIGNALS)),
        *(Port(name, "input", 1) for name in ("s_axis_tlast", "s_axis_tvalid", "m_axis_tready")),
        Port("m_axis_tdata", "output", port_bits["vid_out_data"]),
        *(Port(f"m_axis_t{name}", "output", 1) for name in ("user", "last", "valid")),
        Port("s_axis_tready", "output", 1),
    )
    wrapper = render_template(
        "with_raster.v", name=_WRAPPER_MODULE, bench=bench, wrapper_ports=ports, blanking=blanking
    )
    monitors = tuple(monitor.add_instance_prefix("core") for monitor in bench.monitors)
    return replace(
        bench,
        sources=(*bench.sources, wrapper),
        top=_WRAPPER_MODULE,
        ports=ports,
        monitors=monitors,
    )
