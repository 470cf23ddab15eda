"""Rewriting of CXXRTL's C++ output, so that it compiles in linear time and simulates faster.

For each module, CXXRTL emits one large function that tests the clock edge once per register, and
another that compares each register with its next value. This module splits both into short
functions and removes those branches. Where the order of the updates allows, it also writes the
state directly, without a next value or a queue. Text that matches no pattern is unchanged.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

TOP_MODULE = "cxxrtl.top"
"""A name for the top module that no plain Verilog identifier can collide with."""
TOP_CLASS = "p_cxxrtl_2e_top"

_STATEMENTS_PER_FUNCTION = 64
"""Compilation time grows faster than linearly with the length of a function."""
_MODULE_START = re.compile(r"^(?=struct p_\w+ : public module \{)", re.MULTILINE)
_CONVERGING_MODULE = re.compile(
    r"(struct (\w+) .*?^\tbool converged = true;\n(?:\tbool posedge_[^\n]*\n)?)"
    r"(.*?)(^\treturn converged;\n.*)",
    re.MULTILINE | re.DOTALL,
)
_CONSTRUCTOR = re.compile(r"^(?=\tp_\w+\(interior\) \{\}\n)", re.MULTILINE)
_EDGE_DETECTOR = re.compile(r"bool (\w+edge_\w+)\(\) const")
_COMMENT = re.compile(r"^\t*//.*\n", re.MULTILINE)
_LOCAL_DECLARATION = re.compile(r"^\tvalue<\d+> \w+;\n", re.MULTILINE)
_INTERNAL_REGISTER = re.compile(r"^\twire<\d+> (\w+);$", re.MULTILINE)
_REGISTER_UPDATE = re.compile(
    r"^\tif \(posedge_\w+\) \{\n\t\t(\w+)\.next = (.*);\n\t\}\n", re.MULTILINE
)
_MEMORY_WRITES = re.compile(
    r"^\tif \(posedge_\w+\) \{\n(\t\tauto .*\n.*out of bounds write.*\n(?:\t\t.*\n)*)\t\}\n",
    re.MULTILINE,
)
_QUEUED_WRITE = re.compile(r"\b(memory_\w+)\.update\(")
_STATEMENT_START = re.compile(
    r"^(?=\t(?:[pi]_\w+ = |cell_\w+\.|if \(posedge_|auto ))", re.MULTILINE
)
_COMMIT = re.compile(r"^\t\tif \((\w+)\.commit\(observer\)\) .*\n", re.MULTILINE)
_ZERO_INITIALISATION = re.compile(r"^\t\w+ = wire<\d+>\{0u\};\n", re.MULTILINE)
_END_OF_COMMIT = "\t\treturn changed;\n"
_INSTANCE = re.compile(r"^\t(p_\w+) (cell_\w+) \{interior\(\)\};$", re.MULTILINE)
_INSTANCE_EVALUATION = re.compile(
    r"^\tif \((cell_\w+\.eval\(performer\))\) \{\n((?:\t\t.*\n)*)\t\} else \{\n(?:\t\t.*\n)*\t\}\n",
    re.MULTILINE,
)
_INSTANCE_OUTPUT = re.compile(r"= (cell_\w+\.p_\w+)\.curr;")


@dataclass(frozen=True)
class _Module:
    """The code of a module that converges in one evaluation, split around the body of `eval`."""

    head: str
    body: str
    tail: str
    clock: str | None
    """The member whose rising edge updates the state. A combinational module has none."""


def postprocess_cxxrtl(code: str, clock: str) -> tuple[str, bool]:
    """Return the rewritten `code`, and whether one evaluation simulates a whole clock cycle.

    `clock` is the C++ member name of the top module's clock port. The result needs prologue.cc.
    """
    code = _INSTANCE_OUTPUT.sub(r"= get_current(\1);", _COMMENT.sub("", code))
    preamble, *texts = _MODULE_START.split(code)
    modules = _parse_modules(texts, clock)
    if modules is None:
        return preamble + "".join(texts), False
    return preamble + "".join(_rewrite_module(module, modules) for module in modules.values()), True


def _parse_modules(texts: Sequence[str], top_clock: str) -> dict[str, _Module] | None:
    """Return the modules by class name, or None unless all converge and share `top_clock`."""
    modules = {}
    for text in texts:
        match = _CONVERGING_MODULE.fullmatch(text)
        edges = _EDGE_DETECTOR.findall(text)
        if not match or len(edges) > 1 or "".join(edges).startswith("negedge"):
            return None
        head, name, body, tail = match.groups()
        module = _Module(head, body, tail, "".join(edges).removeprefix("posedge_") or None)
        # CXXRTL emits each module before those that instantiate it.
        modules[name] = module
        for instance, clock in _find_instance_clocks(module, modules).items():
            if f"\t{instance}.{clock} = {module.clock};\n" not in body:
                return None
    return modules if modules[TOP_CLASS].clock == top_clock else None


def _find_instance_clocks(module: _Module, modules: Mapping[str, _Module]) -> dict[str, str]:
    """Return the clock member of each instance in `module` that has one."""
    instances = _INSTANCE.findall(module.head)
    return {instance: clock for name, instance in instances if (clock := modules[name].clock)}


def _rewrite_module(module: _Module, modules: Mapping[str, _Module]) -> str:
    # The driver never lowers the clock, and clears only the top module's copy of its last value.
    clock_copies = [
        f"{instance}.prev_{clock} = prev_{module.clock};\n"
        for instance, clock in _find_instance_clocks(module, modules).items()
    ]
    logic = _INSTANCE_EVALUATION.sub(r"\t\1;\n\2", module.body)
    logic, updates, unbuffered = _extract_updates(logic, module.head)
    commits = [
        f"{name}.curr = {name}.next;\n"
        if name.startswith(("p_", "i_"))
        else f"{name}.commit(observer);\n"
        for name in _COMMIT.findall(module.head)
        if name not in unbuffered
    ]
    head = _COMMIT.sub("", module.head)
    head = head.replace(_END_OF_COMMIT, _split_into_functions(commits) + _END_OF_COMMIT)
    # The constructor has already cleared every register.
    head = _ZERO_INITIALISATION.sub("", head)
    # Local variables become members, so that the split functions can share them.
    head = _CONSTRUCTOR.sub("".join(_LOCAL_DECLARATION.findall(logic)), head)
    statements = _STATEMENT_START.split(_LOCAL_DECLARATION.sub("", logic))
    body = _split_into_functions([*clock_copies, *statements])
    if updates:
        body += f"if (posedge_{module.clock}) {{\n{_split_into_functions(updates)}}}\n"
    return head + body + module.tail


def _extract_updates(logic: str, declarations: str) -> tuple[str, list[str], set[str]]:
    """Separate the statements that change the state at a clock edge from `logic`.

    Returns:
        The remaining logic, the statements to run after it, and the registers and memories that
        those statements write directly, which need no commit.
    """
    # A register with an asynchronous reset has two assignments, whose order must be preserved.
    assignment_counts = Counter(re.findall(r"\b(\w+)\.next\b", logic))
    next_values = {
        name: value
        for name, value in _REGISTER_UPDATE.findall(logic)
        if assignment_counts[name] == 1
    }
    logic = _REGISTER_UPDATE.sub(lambda match: "" if match[1] in next_values else match[0], logic)
    writes = _MEMORY_WRITES.findall(logic)
    remainder = _MEMORY_WRITES.sub("", logic)
    # A write that stayed in the queue would override the direct ones, whatever its priority.
    if _QUEUED_WRITE.search(remainder):
        writes, remainder = [], logic
    # A port is read after the evaluation, and must still have its old value then.
    in_place = _order_in_place_updates(next_values, set(_INTERNAL_REGISTER.findall(declarations)))
    unbuffered = {*in_place, *_QUEUED_WRITE.findall("".join(writes))}
    updates = [
        *(_QUEUED_WRITE.sub(r"write_word(\1, ", write) for write in writes),
        *(
            f"{name}.next = {next_values[name]};\n"
            for name in next_values
            if name not in unbuffered
        ),
        *(f"{name}.curr = {next_values[name]};\n" for name in in_place),
    ]
    return remainder, updates, unbuffered


def _order_in_place_updates(next_values: Mapping[str, str], candidates: set[str]) -> list[str]:
    """Return registers that need no copy of their next value, if they are updated in this order.

    Each comes after the others that read it. `next_values` holds the expression of every register.
    """
    operands = {
        name: sorted(set(re.findall(r"\b(\w+)\.curr\b", value)) - {name})
        for name, value in next_values.items()
        if name in candidates
    }
    reader_counts = Counter(operand for names in operands.values() for operand in names)
    order = [name for name in operands if not reader_counts[name]]
    for name in order:
        for operand in operands[name]:
            reader_counts[operand] -= 1
            if operand in operands and not reader_counts[operand]:
                order.append(operand)
    return order


def _split_into_functions(statements: list[str]) -> str:
    chunks = (
        "".join(statements[index : index + _STATEMENTS_PER_FUNCTION])
        for index in range(0, len(statements), _STATEMENTS_PER_FUNCTION)
    )
    return "".join(f"[&]() __attribute__((noinline)) {{\n{chunk}}}();\n" for chunk in chunks)
