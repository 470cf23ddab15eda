"""Names for the datapath's registers, which say what each one holds."""

import re

from amaranth import Signal, Value

UNNAMED = "unnamed"
"""The name of an expression from which `derive_name` cannot derive one."""

_OPERATOR_WORDS = {"~": "not", "r|": "any", "r&": "all", "&": "and", "|": "or"}
_DELAYED_NAME = re.compile(r"(.*)_q(\d+)")


def derive_name(bits: Value) -> str:
    """Return the name of a signal, or one such as `valid_and_ready` for simple logic on signals."""
    if isinstance(bits, Signal):
        return str(bits.name)
    # Amaranth does not export the classes of its expressions.
    match type(bits).__name__, getattr(bits, "operator", None):
        case "Slice", _:
            name = derive_name(bits.value)
            if len(bits) == len(bits.value):
                return name
            high = "" if len(bits) == 1 else f"s{bits.stop - 1}_"
            return f"{name}_bit{high}{bits.start}"
        case "Concat", _ if len(bits.parts) == 1:
            return derive_name(bits.parts[0])
        case "Operator", "s" | "u":
            return derive_name(bits.operands[0])
        case "Operator", ("~" | "r|" | "r&") as operator:
            return f"{_OPERATOR_WORDS[operator]}_{derive_name(bits.operands[0])}"
        case "Operator", ("&" | "|") as operator:
            return f"_{_OPERATOR_WORDS[operator]}_".join(map(derive_name, bits.operands))
    return UNNAMED


def format_delayed_name(name: str) -> str:
    """Return the name of the register after `name`: `x_q1` for `x`, and `x_q2` for `x_q1`."""
    if match := _DELAYED_NAME.fullmatch(name):
        return f"{match[1]}_q{int(match[2]) + 1}"
    return f"{name}_q1"


def remove_delay_suffix(name: str) -> str:
    """Return `x` for `x_q2`, as the stem of the names of values that are computed from it."""
    match = _DELAYED_NAME.fullmatch(name)
    return match[1] if match else name
