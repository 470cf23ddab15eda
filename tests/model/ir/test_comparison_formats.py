"""`coef_digits`, `datapath` and `seed` in the schema, the IR and the certificate."""

from fractions import Fraction
from itertools import product

import pytest

import dtcnn
from dtcnn import Design, InputError
from dtcnn.approval import approve
from dtcnn.fixed_point.signed_digits import round_to_signed_digits
from dtcnn.io.design_writer import to_toml
from dtcnn.ir.fingerprint import serialise_network
from dtcnn.ir.value_sets import derive_value_sets
from dtcnn.layers.shifts.rules import LayerRule, extract_rules
from dtcnn.theory.quantised_design import quantise
from dtcnn.theory.settling import compute_settling_bound

SMOOTHING = {"a": "[0 .15 0; .15 .3 .15; 0 .15 0]", "b": "0.1"}
SIZE = (8, 8)
GUARANTEE_BREAKING_KEYS = [("datapath", "per-product"), ("rounding", "stochastic")]


def create_design(layer=SMOOTHING, **fixed):
    return Design(positive="white", layer=[layer], fixed=fixed)


@pytest.mark.parametrize("max_digits", [1, 2, 3])
def test_rounding_finds_the_nearest_sum_of_signed_powers(max_digits):
    digits = [0, *(sign << shift for sign in (1, -1) for shift in range(9))]
    sums = set(map(sum, product(digits, repeat=max_digits)))
    for value in (Fraction(quarters, 4) for quarters in range(-100, 400)):
        expected = min(sums, key=lambda total: (abs(4 * total - int(4 * value)), -abs(total)))
        assert round_to_signed_digits(value, max_digits) == expected


def test_coef_digits_rounds_every_coefficient_once():
    term = {"source": "input", "taps": 1, "function": {"points": [[-1, "-0.1"], [1, "1.3"]]}}
    # 5.6 is nearer to 4 than to 8, although its nearest integer is a tie.
    layer = {"a": ["5.6", 3, -3], "b": "0.6", "z": -11, "term": [term], "initial": 0}
    design = create_design(layer, coef_frac_bits=0, coef_digits=1).replace(eta=1)
    assert quantise(design).layers[0].coefficients == (4, 4, -4, 1, -8, 1, 1)
    finer = quantise(design.replace(fixed={"coef_frac_bits": 4}))
    assert finer.layers[0].coefficients == (64, 64, -64, 8, -128, 8, 8)


def test_certificate_uses_the_taps_after_coef_digits():
    design = create_design({"a": ["-1.6", 0, "-1.6"], "initial": 0}).replace(eta="7/16")
    assert dtcnn.check(design).certified
    powers = design.replace(fixed={"coef_digits": 1})
    assert dtcnn.check(powers).eta_max == pytest.approx(0.4)
    assert dtcnn.check(powers).forfeited
    assert dtcnn.check(powers.replace(eta="1/4")).guarantee == "symmetric"


@pytest.mark.parametrize(("key", "value"), GUARANTEE_BREAKING_KEYS)
def test_key_forfeits_the_guarantee_and_keeps_the_default_eta(key, value):
    design = create_design(**{key: value})
    certificate = dtcnn.check(design)
    assert (certificate.certified, certificate.forfeited) == (False, True)
    assert f'{key} = "{value}"' in certificate.reason
    assert certificate.eta == dtcnn.check(create_design()).eta
    assert compute_settling_bound(quantise(create_design()))
    assert compute_settling_bound(quantise(design)) is None


def test_hardware_rejects_stochastic_rounding():
    for certify in (True, False):
        with pytest.raises(InputError, match='"stochastic" exists only in the model'):
            approve(create_design(rounding="stochastic").replace(certify=certify), SIZE)


def test_per_product_datapath_rejects_terms_on_outputs():
    create_design({"term": [{"source": "bias", "taps": 1}]}, datapath="per-product")
    with pytest.raises(InputError, match=r"per-product.*layer\[1\].term\[1\]"):
        create_design({"term": [{"source": "y1", "taps": 1}]}, datapath="per-product")


@pytest.mark.parametrize(
    "keys", [{"coef_digits": 0}, {"coef_digits": 1.5}, {"datapath": "rounded"}, {"seed": -1}]
)
def test_invalid_value_is_rejected(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        create_design(**keys)


def test_keys_are_written_only_if_they_are_used(tmp_path):
    keys = {"coef_digits": 2, "datapath": "per-product", "seed": 9}
    assert not any(key in to_toml(create_design()) for key in keys)
    design = create_design(rounding="stochastic", **keys)
    dtcnn.save(design, tmp_path / "design.toml")
    assert dtcnn.load(tmp_path / "design.toml") == design


def test_fingerprint_covers_each_key_that_changes_the_result():
    def serialise(**keys):
        return str(serialise_network(quantise(create_design(frac_bits=10, **keys))))

    variants = [{}, {"coef_digits": 1}, {"datapath": "per-product"}, {"rounding": "stochastic"}]
    variants.append({"rounding": "stochastic", "seed": 1})
    assert len({serialise(**keys) for keys in variants}) == len(variants)
    assert serialise(seed=1) == serialise()


def test_derived_frac_bits_allow_for_rounded_products():
    exact_bits = create_design().fixed.frac_bits
    assert create_design(datapath="per-product").fixed.frac_bits > exact_bits


def test_state_range_holds_products_that_round_up():
    layer = {"a": ["3/8"] * 5, "initial": 0}
    design = create_design(layer, frac_bits=2, rounding="half-up", datapath="per-product")
    assert 10 in quantise(design).layers[0].state_range


def test_value_sets_follow_the_rounded_products():
    def derive_states(**keys):
        design = create_design({"a": ["1/8", 0, "1/8"], "b": 2, "initial": 0}, frac_bits=2, **keys)
        (values,) = derive_value_sets(quantise(design.replace(input="binary", eta=1))).layers
        return values and values.states

    assert derive_states(datapath="per-product") == (-8, 0, 8)
    assert 9 in derive_states()
    assert derive_states(rounding="stochastic") is None


def test_theory_of_layers_reads_coef_digits_and_rejects_rounded_products():
    design = dtcnn.Design(layer=[{"a": [0, "2.1", "0.25"], "z": "0.8"}, {"a": 0, "b": 4}])
    assert extract_rules(design.replace(fixed={"coef_digits": 1}), exact=False)[0] == LayerRule(
        ((0, 2), (1, Fraction(1, 4))), (), Fraction(1)
    )
    reduction = dtcnn.reduce(design.replace(fixed={"datapath": "per-product"}))
    assert not reduction.applies
    assert "per-product" in reduction.reason
