"""The register map, the single source of the circuit, the exported files and the values."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from dtcnn.approval import Approved
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.terms import Taps
from dtcnn.planning.operands import format_tap_name
from dtcnn.schema.hardware import REGISTER_BITS
from dtcnn_rtl.registers.worst_case import (
    WorstCaseLayer,
    build_worst_case_layers,
    get_register_templates,
)

# Addresses are in bytes.
ID_ADDRESS = 0
APPLY_ADDRESS = 4
FIRST_PARAMETER_ADDRESS = 8
REGISTER_BYTES = REGISTER_BITS // 8

# The code of a choice is its index. With at most three, each after the first has a bit of its own.
POLARITIES = ("white", "black")
INPUT_MODES = ("grey", "binary")
BOUNDARY_KINDS = ("value", "zero-flux", "periodic")
INITIAL_KINDS = ("value", "input", "second-image")
WRAP_MODES = ("never", "may")

SIDEBAND_PORT = "s_axis_second"
"""An input with the format and the handshake of `s_axis_tdata`, for the second image."""

RegisterWrite = tuple[int, int]
"""A byte address and an unsigned 32-bit word."""


@dataclass(frozen=True)
class Register:
    """One parameter: a signed fixed-point number with `frac_bits`, or the code of a choice."""

    name: str
    description: str
    range: Interval
    """The valid raw values. A write of any other value is rejected."""
    frac_bits: int = 0
    choices: tuple[str, ...] = ()
    """The name of each code, if the register holds a choice."""

    def format_range(self) -> str:
        """Return the range in real numbers, such as `-16 to 15.99609375`."""
        scale = 1 << self.frac_bits
        return f"{self.range.low / scale:.10g} to {self.range.high / scale:.10g}"


@dataclass(frozen=True)
class RegisterMap:
    """The registers of one programmable core."""

    approved: Approved
    """The core's own design, which provides the reset values."""
    layers: tuple[WorstCaseLayer, ...]

    @staticmethod
    def from_approved(approved: Approved) -> RegisterMap | None:
        """Return the register map of `approved`, or None if it is not programmable."""
        if not approved.design.hardware.programmable:
            return None
        return RegisterMap(approved, build_worst_case_layers(approved))

    @property
    def worst_case_design(self) -> Approved:
        """The design with the worst-case layers as its network, which sizes the datapath."""
        return replace(self.approved, network=replace(self.approved.network, layers=self.layers))

    @property
    def has_sideband(self) -> bool:
        """Whether the core has `SIDEBAND_PORT`, so that `s_axis_tdata` is that of a fixed core."""
        hardware = self.approved.design.hardware
        has_pixel_stream = hardware.ports == "pixels" and hardware.bus == "axi-stream"
        is_chain = hardware.core != "processor"
        return is_chain and has_pixel_stream and not self.approved.network.needs_second_image

    @property
    def reads_second_image(self) -> bool:
        return self.has_sideband or self.approved.network.needs_second_image

    @cached_property
    def parameters(self) -> dict[str, Register]:
        """Every register except `id` and `apply`, by name, in address order."""
        network = self.approved.network
        eta_frac_bits = network.fixed.eta_frac_bits
        eta_range = Interval(1, 1 << eta_frac_bits)
        registers = [Register("eta", "the step size", eta_range, eta_frac_bits)]
        if self.approved.design.hardware.ports != "raw":
            registers.append(
                create_choice(
                    "positive", "the polarity, that is, which of white and black is +1", POLARITIES
                )
            )
        registers.append(create_choice("input", "whether the input is thresholded", INPUT_MODES))
        for layer_index, layer in enumerate(self.layers):
            registers += (
                replace(register, name=format_register_name(layer_index, register.name))
                for register in _iter_layer_registers(layer, self.reads_second_image)
            )
        return {register.name: register for register in registers}

    @cached_property
    def addresses(self) -> dict[str, int]:
        """The byte address of each parameter."""
        return {
            name: FIRST_PARAMETER_ADDRESS + REGISTER_BYTES * index
            for index, name in enumerate(self.parameters)
        }

    @property
    def address_bits(self) -> int:
        return max(self.addresses.values()).bit_length()

    @cached_property
    def checksum(self) -> int:
        """The value of the register `id`: a CRC-32 of all that defines the registers' meaning.

        It omits the sideband, so a set that does not read it also loads into a core without one.
        """
        parameters = {
            name: create_choice(name, "", INITIAL_KINDS[:2])
            if self.has_sideband and register.choices == INITIAL_KINDS
            else register
            for name, register in self.parameters.items()
        }
        return self._compute_checksum(parameters)

    @property
    def sideband_set_id(self) -> int:
        """Identifies a set that reads the sideband, so that a driver without one rejects it."""
        return self._compute_checksum(self.parameters)

    def _compute_checksum(self, parameters: Mapping[str, Register]) -> int:
        recoder = self.approved.recoder
        fields: list[object] = [
            *(
                (register.name, register.range.low, register.range.high, register.frac_bits)
                for register in parameters.values()
            ),
            *((layer.state_bits, layer.wraps) for layer in self.layers),
            self.approved.network.fixed.rounding,
            recoder and (recoder.table, recoder.lead_in),
        ]
        if (cell_model := self.layers[0].cell_model) != "chua-yang":
            fields.append(cell_model)
        if (fixed := self.approved.network.fixed).rounds_products:
            fields.append(fixed.datapath)
        return zlib.crc32(repr(fields).encode())

    @cached_property
    def reset_values(self) -> dict[str, int]:
        """The raw value of each parameter after reset."""
        raw_values = self.compute_raw_values(self.approved.network)
        return {name: int(value) for name, value in raw_values.items()}

    def compute_raw_values(self, network: Network) -> dict[str, Fraction]:
        """Return the raw value of each parameter for `network`.

        A value is not an integer if `network` needs more fractional bits than its register has.
        """
        values = {
            "eta": network.eta,
            "positive": Fraction(POLARITIES.index(network.positive)),
            "input": Fraction(network.binary_input),
        }
        for layer_index, layer in enumerate(network.layers):
            for name, value in _get_layer_values(layer).items():
                values[format_register_name(layer_index, name)] = value
        return {
            name: values.get(name, Fraction(0)) * (1 << register.frac_bits)
            for name, register in self.parameters.items()
        }

    def encode_writes(self, raw_values: Mapping[str, int]) -> tuple[RegisterWrite, ...]:
        """Return the bus writes that load `raw_values`, followed by the write to `apply`."""
        writes = (
            (self.addresses[name], value % (1 << REGISTER_BITS))
            for name, value in raw_values.items()
        )
        return *writes, (APPLY_ADDRESS, 1)


def format_register_name(layer_index: int, name: str) -> str:
    """Return the full name of a layer's register: `l1_z` for `layer_index` 0 and `name` "z"."""
    return f"l{layer_index + 1}_{name}"


def create_choice(name: str, description: str, choices: tuple[str, ...]) -> Register:
    """Return a register that holds the index of one of `choices`."""
    return Register(name, description, Interval(0, len(choices) - 1), choices=choices)


def _get_taps_by_name(layer: QuantisedLayer) -> dict[str, Taps]:
    templates = get_register_templates(layer)
    return {"a": templates.feedback, "b": templates.control}


def _iter_layer_registers(layer: WorstCaseLayer, has_second_image: bool) -> Iterator[Register]:
    """Yield the registers of one layer in address order, named without the layer's prefix."""
    fixed = layer.fixed
    for template, taps in _get_taps_by_name(layer).items():
        for row_offset, column_offset in taps.nonzero:
            name = format_tap_name(template, (row_offset, column_offset))
            row = row_offset + taps.row_radius
            column = column_offset + taps.column_radius
            description = f"{template.upper()}[{row}][{column}]"
            yield Register(name, description, layer.tap_range, fixed.coef_frac_bits)
    yield Register("z", "z", layer.tap_range, fixed.coef_frac_bits)

    boundary_kinds = BOUNDARY_KINDS if layer.boundary == "periodic" else BOUNDARY_KINDS[:2]
    boundary_range = Interval.from_magnitude(layer.one)
    yield create_choice("boundary_kind", "the kind of the boundary", boundary_kinds)
    yield Register("boundary", "the value of the boundary", boundary_range, fixed.frac_bits)

    initial_kinds = INITIAL_KINDS if has_second_image else INITIAL_KINDS[:2]
    initial_range = layer.state_range.intersection(Interval.from_word_bits(REGISTER_BITS))
    yield create_choice("initial_kind", "the kind of the initial state", initial_kinds)
    yield Register("initial", "the value of the initial state", initial_range, fixed.frac_bits)
    if layer.wraps:
        yield create_choice("wraps", "for `settled`: whether x can wrap", WRAP_MODES)


def _get_layer_values(layer: QuantisedLayer) -> dict[str, Fraction]:
    """Return the real value of each register that `layer` sets, named without the prefix."""
    coefficient_unit = Fraction(1, 1 << layer.fixed.coef_frac_bits)
    constant = get_register_templates(layer).constant
    values = {"z": constant * coefficient_unit, "wraps": Fraction(layer.wraps)}
    for template, taps in _get_taps_by_name(layer).items():
        for offset, tap in taps.nonzero.items():
            values[format_tap_name(template, offset)] = tap * coefficient_unit
    for name, value, kinds in (
        ("boundary", layer.boundary, BOUNDARY_KINDS),
        ("initial", layer.initial or 0, INITIAL_KINDS),
    ):
        if isinstance(value, str):
            values[f"{name}_kind"] = Fraction(kinds.index(value))
        else:
            values[name] = Fraction(value, layer.one)
    return values
