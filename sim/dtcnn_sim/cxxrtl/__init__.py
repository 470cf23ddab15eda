"""Native-speed simulation of synchronous Verilog with one clock, by Yosys CXXRTL.

A latch or an asynchronous reset takes effect only at the next clock edge.
"""

from dtcnn_sim.cxxrtl.build import Model, build
from dtcnn_sim.cxxrtl.simulation import Simulation, Sink, Source

__all__ = ["Model", "Simulation", "Sink", "Source", "build"]
