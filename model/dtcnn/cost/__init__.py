"""Estimates of a core's FPGA resources, in milliseconds and without Amaranth or Yosys."""

from dtcnn.cost.devices import DEFAULT_DEVICE
from dtcnn.cost.estimate import estimate_resources
from dtcnn.cost.resources import Resources

__all__ = ["DEFAULT_DEVICE", "Resources", "estimate_resources"]
