"""Every consumer of the IR either computes a hand-built term correctly or rejects it by name."""

from dataclasses import dataclass, fields, replace
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import dtcnn
from dtcnn.dynamics.lowering.floating import lower_float_equations
from dtcnn.ir.equation import UnsupportedTermError
from dtcnn.ir.fingerprint import serialise_network
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.planes import FrameInputs, OutputPlane
from dtcnn.ir.quantise import quantise_layers
from dtcnn.ir.terms import ConstantTerm, LinearTerm, Taps
from dtcnn.layers.reduction.output_bounds import LayerBounds
from dtcnn.layers.shifts.rules import extract_rules
from dtcnn.schema.design import Layer
from dtcnn.theory.defaults import compute_default_eta
from dtcnn.theory.quantised_design import QuantisedDesign, quantise
from dtcnn.theory.settling import compute_settling_bound
from dtcnn_rtl.generator import generate_approved
from dtcnn_rtl.registers.register_map import RegisterMap

SIZE = (8, 4)
IMAGE = np.random.default_rng(0).integers(0, 256, SIZE[::-1], np.uint8)
ROW_TAPS = Taps(((Fraction(1, 8), Fraction(0), Fraction(1, 8)),))


def create_design(**layer_keys):
    layer = {"a": 0.25, "b": 0.5, "z": 0.125, "initial": 0, "boundary": 0.5} | layer_keys
    return dtcnn.Design(
        positive="white", eta=0.5, layers=[layer], fixed={"frac_bits": 6, "coef_frac_bits": 4}
    )


DESIGN = create_design()


def add_term(group, term):
    """Return a substitute for `DESIGN` whose equation has `term` appended to the field `group`."""
    (equation,) = DESIGN.equations
    equation = replace(equation, **{group: (*getattr(equation, group), term)})
    return SimpleNamespace(
        equations=(equation,),
        number_formats=DESIGN.number_formats,
        layers=DESIGN.layers,
        fixed=DESIGN.fixed,
    )


def quantise_source(source):
    return QuantisedDesign(DESIGN, quantise_layers(source), DESIGN.eta)


def approve_source(source, **hardware):
    """Bypass the certificate, so that the consumer under test is the first to read the terms."""
    approved = dtcnn.approve(DESIGN.replace(hardware=hardware), SIZE)
    return replace(approved, network=quantise_source(source).network)


def run_model(simulate, source, **options):
    planes = {"input", *source.equations[0].image_planes}
    inputs = FrameInputs(dict.fromkeys(planes, IMAGE))
    return simulate(quantise_source(source), inputs, 3, **options).state.tolist()


def generate_verilog(source):
    verilog = generate_approved(approve_source(source), stages=1).verilog
    return [line for line in verilog.splitlines() if not line.startswith("//")]


def compute_register_values(source):
    return RegisterMap.from_approved(approve_source(source, programmable=True)).reset_values


CONSUMERS = {
    "integer kernel": lambda source: run_model(dtcnn.simulate, source),
    "float kernel": lambda source: run_model(dtcnn.simulate_float, source, quantised=True),
    "typed float kernel": lambda source: lower_float_equations(source.equations, DESIGN.eta),
    "circuit": generate_verilog,
    "register map": compute_register_values,
    "pixel proof": lambda source: LayerBounds(quantise_source(source).network, 0).templates,
}
# These have a result for every term: the same as without it if it is static, else no guarantee.
THEORY_CONSUMERS = {
    "certificate": lambda source: dtcnn.check(quantise_source(source), SIZE).to_dict(),
    "default eta": lambda source: compute_default_eta(quantise_layers(source)),
}
OTHER_CONSUMERS = {
    "settling bound": lambda source: compute_settling_bound(quantise_source(source).network),
    "one-row checker": lambda source: extract_rules(source, exact=True),
}


@dataclass(frozen=True)
class ReferencedTerm(LinearTerm):
    """A linear term with a field that no consumer implements."""

    reference: str | None = None


SUMMED_TERMS = {
    "feedback": ("feedback_terms", LinearTerm(OutputPlane(0), ROW_TAPS)),
    "control": ("bias_terms", LinearTerm("input", ROW_TAPS)),
    "constant": ("bias_terms", ConstantTerm(Fraction(1, 4))),
}
EQUIVALENT_DESIGNS = {
    "feedback": create_design(a=[0.125, 0.25, 0.125]),
    "control": create_design(b=[0.125, 0.5, 0.125]),
    "constant": create_design(z=0.375),
}
UNSUPPORTED_TERMS = {
    '"second-image" among the bias': ("bias_terms", LinearTerm("second-image", ROW_TAPS)),
    '"y1" among the bias': ("bias_terms", LinearTerm(OutputPlane(0), ROW_TAPS)),
    '"input" among the feedback': ("feedback_terms", LinearTerm("input", ROW_TAPS)),
    "ConstantTerm among the feedback": ("feedback_terms", ConstantTerm(Fraction(1, 4))),
    "field reference": ("feedback_terms", ReferencedTerm(OutputPlane(0), ROW_TAPS, "y1")),
}


@pytest.mark.parametrize("consumer", CONSUMERS | THEORY_CONSUMERS | OTHER_CONSUMERS)
@pytest.mark.parametrize("name", SUMMED_TERMS)
def test_terms_on_one_plane_are_summed(name, consumer):
    run_consumer = (CONSUMERS | THEORY_CONSUMERS | OTHER_CONSUMERS)[consumer]
    assert run_consumer(add_term(*SUMMED_TERMS[name])) == run_consumer(EQUIVALENT_DESIGNS[name])


KERNELS = {"integer kernel", "float kernel", "typed float kernel"}
IMPLEMENTING_CONSUMERS = {
    '"second-image" among the bias': {"circuit", *KERNELS},
    '"input" among the feedback': {"circuit", *KERNELS},
    '"y1" among the bias': {"circuit"},
}


@pytest.mark.parametrize(
    ("description", "consumer"),
    [
        (description, consumer)
        for description in UNSUPPORTED_TERMS
        for consumer in CONSUMERS
        if consumer not in IMPLEMENTING_CONSUMERS.get(description, ())
    ],
)
def test_unsupported_term_is_rejected_by_name(description, consumer):
    source = add_term(*UNSUPPORTED_TERMS[description])
    with pytest.raises(UnsupportedTermError, match=f"layer 1: the .* not support .*{description}"):
        CONSUMERS[consumer](source)


@pytest.mark.parametrize("consumer", THEORY_CONSUMERS)
def test_static_term_does_not_change_the_theory(consumer):
    run_consumer = THEORY_CONSUMERS[consumer]
    source = add_term("bias_terms", LinearTerm("second-image", ROW_TAPS))
    assert run_consumer(source) == run_consumer(DESIGN)
    assert dtcnn.check(quantise_source(source), SIZE).certified


@pytest.mark.parametrize("description", UNSUPPORTED_TERMS)
def test_one_row_checker_rejects_other_terms(description):
    with pytest.raises(dtcnn.InputError, match=description):
        extract_rules(add_term(*UNSUPPORTED_TERMS[description]), exact=True)


@pytest.mark.parametrize(
    ("description", "cause"),
    [('"y1" among the bias', 'a non-zero b on "y1"'), ("field reference", "field reference")],
)
def test_other_terms_have_no_guarantee(description, cause):
    source = add_term(*UNSUPPORTED_TERMS[description])
    certificate = THEORY_CONSUMERS["certificate"](source)
    assert not certificate["certified"]
    assert certificate["guarantee"] is None
    assert certificate["eta_max"] is None
    assert "does not apply" in certificate["reason"]
    assert cause in certificate["reason"]
    assert THEORY_CONSUMERS["default eta"](source) is None


@pytest.mark.parametrize("key", Layer.model_fields)
def test_every_layer_key_reaches_the_equation(key):
    value = {"mask": True, "terms": [{"source": "bias", "taps": 1}]}.get(key, 0.75)
    assert create_design(**{key: value}).equations != DESIGN.equations


@pytest.mark.parametrize("description", list(UNSUPPORTED_TERMS)[:4])
def test_ranges_include_a_term_on_any_plane(description):
    (layer,) = quantise_layers(add_term(*UNSUPPORTED_TERMS[description]))
    (original,) = quantise_layers(DESIGN)
    # Each added term reaches 1/4, in units of 2^-(6 + 4).
    assert layer.target_range.high == original.target_range.high + 256


def test_every_added_term_changes_the_fingerprint():
    terms = [*SUMMED_TERMS.values(), *UNSUPPORTED_TERMS.values()]
    terms.append(("feedback_terms", ReferencedTerm(OutputPlane(0), ROW_TAPS, "input")))
    sources = [DESIGN, *(add_term(*term) for term in terms)]
    fingerprints = {str(serialise_network(quantise_source(source).network)) for source in sources}
    assert len(fingerprints) == len(sources)


def copy_to_subclass(node, subclass, **new_fields):
    values = {field.name: getattr(node, field.name) for field in fields(node)}
    return subclass(**values, **new_fields)


@dataclass(frozen=True, kw_only=True)
class DelayedLayer(QuantisedLayer):
    delayed: bool = False


@dataclass(frozen=True)
class SignNetwork(Network):
    cell_model: str = "chua-yang"


def test_new_layer_field_is_rejected_and_changes_the_fingerprint():
    network = quantise(DESIGN)
    layer = copy_to_subclass(network.layers[0], DelayedLayer, delayed=True)
    with pytest.raises(UnsupportedTermError, match="the circuit does not support the field delay"):
        layer.get_templates("the circuit")
    assert "'delayed': True" in str(serialise_network(replace(network, layers=(layer,))))


def test_new_network_field_changes_the_fingerprint():
    network = copy_to_subclass(quantise(DESIGN), SignNetwork, cell_model="sign")
    assert "'cell_model': 'sign'" in str(serialise_network(network))
