"""Pipelined multipliers, for coefficients that are set at run time or put on DSP blocks."""

import itertools
from functools import reduce
from operator import or_

from amaranth import Cat, ClockSignal, Const, Instance, Signal, Value, signed

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.layer_plan import ECP5_DSP_CYCLES, ECP5_OPERAND_BITS
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.adder_tree import Addend, build_weighted_sum
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.submodule import Submodule
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.logic import add_register, add_wire, mask_value, resize_signed, split_value

# The ports of a `Multiplier`, which the proofs look up by name.
FACTOR_PORT = "factor"
OPERAND_PORT = "operand"
PRODUCT_PORT = "product"

_ECP5_REGISTERS = ("INPUTA", "INPUTB", "PIPELINE", "OUTPUT")
_ECP5_TIED_PINS = {"SIGNEDA": 1, "SIGNEDB": 1, "SOURCEA": 0, "SOURCEB": 0, "CE0": 1, "RST0": 0}


def compute_product_range(left: Interval, right: Interval) -> Interval:
    """Return the range of the product of any integer in `left` and any integer in `right`."""
    return (left * right.low).hull(left * right.high)


class Multiplier(Submodule):
    """Computes the exact signed product `factor * operand`, at one operand per cycle.

    Args:
        library: The library that receives the module.
        suffix: The module's name after the name of the top module.
        factor_range: The range of the input `factor`, which must be static.
        operand_range: The range of the input `operand`, which is valid in cycle 0.
        use_dsp: Whether to use DSP blocks instead of adders.

    Attributes:
        product: The output. Its `cycle` is the latency.
        is_inferred: Whether the Verilog has a plain `*`, which synthesis maps to DSP blocks.
        is_single_block: Whether the product is that of one ECP5 DSP block.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        suffix: str,
        factor_range: Interval,
        operand_range: Interval,
        use_dsp: bool,
    ) -> None:
        super().__init__(library, suffix)
        self.factor = self.pipeline.get_config_input(FACTOR_PORT, ValueFormat(factor_range))
        self.operand = self.add_value_input(OPERAND_PORT, ValueFormat(operand_range), 0)
        self.is_inferred = use_dsp and library.family != "ecp5"
        operand_bits = max(factor_range.bits, operand_range.bits)
        self.is_single_block = (
            use_dsp and not self.is_inferred and operand_bits <= ECP5_OPERAND_BITS
        )
        product_format = ValueFormat(compute_product_range(factor_range, operand_range))
        if self.is_inferred:
            product = self.factor.bits * self.operand.bits
            register = add_register(self.m, product, "full_product", signed(product_format.width))
            # Yosys ties an iCE40 product to 0 when it packs the next register into the block too.
            register.attrs["keep"] = 1
            addends = [(PipelineValue(register, product_format, 1, is_combinational=True), 1)]
        elif use_dsp:
            limb_pairs = itertools.product(
                _split_operand(self.factor, ECP5_OPERAND_BITS),
                _split_operand(self.operand, ECP5_OPERAND_BITS),
            )
            addends = [
                (self._build_ecp5_product(left, right, index), left_weight * right_weight)
                for index, ((left, left_weight), (right, right_weight)) in enumerate(limb_pairs)
            ]
        else:
            addends = self._build_radix4_addends()
        total = build_weighted_sum(self.pipeline, addends, "product_sum")
        self.product = total.convert_format(product_format)
        self.add_output(PRODUCT_PORT, self.product.bits)

    def _build_radix4_addends(self) -> list[Addend]:
        """Return the partial products for `factor` in base 4, with the digits -1, 0, 1 and 2.

        Each of their bits is one lookup table, which shares a cycle with the first adder. The
        digits are registered, so a new `factor` takes effect one cycle later.
        """
        digit_count = len(self.factor.bits) // 2 + 1
        # Adding 1 to every digit gives codes from 0 to 3, which are the base-4 digits of the sum.
        ones = (4**digit_count - 1) // 3
        codes = add_register(
            self.m, resize_signed(self.factor.bits + ones, 2 * digit_count), "codes"
        )
        width = len(self.operand.bits) + 1
        operand = resize_signed(self.operand.bits, width)
        operand_range = self.operand.format.stored_range
        inverted_range = Interval(~operand_range.high, ~operand_range.low)
        partial_format = ValueFormat((operand_range * 2).hull(inverted_range).hull(Interval(0, 0)))
        addends: list[Addend] = []
        carries = []
        for index, code in enumerate(split_value(codes, 2, digit_count)):
            multiples = {0: ~operand, 2: operand, 3: operand.shift_left(1)[:width]}
            bits = reduce(or_, (mask_value(word, code == key) for key, word in multiples.items()))
            bits = resize_signed(bits, partial_format.width)
            partial = add_wire(self.m, bits, f"partial_product{index}")
            addends.append((PipelineValue(partial, partial_format), 4**index))
            carries += [code == 0, Const(0, 1)]
        # The digit -1 only inverts the operand, and this word completes each negation.
        correction = add_wire(self.m, Cat(carries).as_signed(), "negation_carries")
        correction_format = ValueFormat(Interval(0, ones))
        return [*addends, (PipelineValue(correction, correction_format, is_static=True), 1)]

    def _build_ecp5_product(
        self, left: PipelineValue, right: PipelineValue, limb_index: int
    ) -> PipelineValue:
        """Return `left * right`, with the latency of a fully registered ECP5 DSP block."""
        product_range = compute_product_range(left.format.stored_range, right.format.stored_range)
        name = f"limb_product{limb_index}"
        if self.pipeline.library.is_inline:
            product = self.pipeline.delay_bits(left.bits * right.bits, ECP5_DSP_CYCLES, name=name)
        else:
            product = self._instantiate_mult18x18d(left.bits, right.bits, limb_index)
        bits = resize_signed(product, product_range.bits)
        # The DSP block is far from most logic, so its result needs a register before an adder.
        return PipelineValue(
            bits,
            ValueFormat(product_range),
            ECP5_DSP_CYCLES,
            is_combinational=True,
            label=name,
        )

    def _instantiate_mult18x18d(self, left: Value, right: Value, limb_index: int) -> Value:
        """Instantiate a MULT18X18D with its internal registers, which Yosys does not infer."""
        product = Signal(signed(2 * ECP5_OPERAND_BITS), name=f"limb_product{limb_index}")
        # Operands are left-aligned: zero padding needs no routing, unlike sign extension.
        operands = {"i_A": left, "i_B": right, "i_C": Const(0, 1)}
        buses = {
            name: Cat(Const(0, ECP5_OPERAND_BITS - len(bits)), bits)
            for name, bits in operands.items()
        }
        buses["o_P"] = product
        self.m.submodules[f"dsp{limb_index}"] = Instance(
            self.pipeline.library.use_primitive("MULT18X18D"),
            p_GSR="DISABLED",
            i_CLK0=ClockSignal(),
            **{f"p_REG_{register}_CLK": "CLK0" for register in _ECP5_REGISTERS},
            **{f"i_{pin}": Const(level, 1) for pin, level in _ECP5_TIED_PINS.items()},
            **{
                f"{name}{index}": bit
                for name, bus in buses.items()
                for index, bit in enumerate(bus)
            },
        )
        return product[-len(left) - len(right) :]


def build_product(
    pipeline: PipelineBuilder,
    factor: PipelineValue,
    operand: PipelineValue,
    instance_name: str,
    *,
    use_dsp: bool,
) -> PipelineValue:
    """Return the static or constant `factor` times `operand`, from a shared `Multiplier`."""
    # A module has no port for a range of one value.
    factor_range = factor.format.stored_range
    if factor.format.is_constant:
        factor_range = factor_range.hull(Interval(0, 0))
    key = factor_range, operand.format.stored_range, use_dsp
    multipliers = pipeline.library.multipliers
    if key not in multipliers:
        multipliers[key] = Multiplier(pipeline.library, f"multiplier{len(multipliers) + 1}", *key)
    multiplier = multipliers[key]
    inputs = {FACTOR_PORT: factor.bits, OPERAND_PORT: operand.bits}
    outputs = multiplier.instantiate(pipeline.m, instance_name, inputs)
    cycle = operand.cycle + multiplier.product.cycle
    product = PipelineValue(outputs[PRODUCT_PORT], multiplier.product.format, cycle)
    return product.shift_exponent(operand.format.exponent + factor.format.exponent)


def build_partial_products(narrow: PipelineValue, wide: PipelineValue) -> list[Addend]:
    """Return the addends of a long multiplication: `wide` or 0 for each bit of `narrow`.

    Both must be valid in the same cycle. Their exponents are ignored.
    """
    partial_format = ValueFormat(wide.format.stored_range.hull(Interval(0, 0)))
    weights = [1 << index for index in range(len(narrow.bits) - 1)]
    if narrow.format.stored_range.low < 0:
        weights.append(-1 << len(weights))
    addends = []
    for index, (bit, weight) in enumerate(zip(narrow.bits, weights, strict=False)):
        bits = mask_value(wide.bits, bit).as_signed()
        value = PipelineValue(bits, partial_format, wide.cycle, is_combinational=True)
        addends.append((value.rename(f"partial_product{index}"), weight))
    return addends


def _split_operand(operand: PipelineValue, max_width: int) -> list[Addend]:
    """Return signed values of at most `max_width` bits whose weighted sum is `operand`."""
    shift = max_width - 1
    limb_format = ValueFormat(Interval(0, Interval.from_word_bits(max_width).high))
    limbs = []
    bits = operand.bits
    remaining_range = operand.format.stored_range
    weight = 1
    while remaining_range.bits > max_width:
        limbs.append((PipelineValue(Cat(bits[:shift], Const(0)).as_signed(), limb_format), weight))
        remaining_range = Interval(remaining_range.low >> shift, remaining_range.high >> shift)
        bits = bits[shift:].as_signed()
        weight <<= shift
    return [*limbs, (PipelineValue(bits, ValueFormat(remaining_range)), weight)]
