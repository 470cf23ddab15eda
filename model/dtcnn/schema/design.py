"""The schema of a design file. Numbers are exact and not yet quantised."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PlainValidator, ValidationInfo, field_validator, model_validator

from dtcnn.errors import InputError
from dtcnn.exact_numbers import parse_exact_number
from dtcnn.fixed_point.polarity import Polarity
from dtcnn.fixed_point.rounding import Datapath, ModelRounding, Overflow
from dtcnn.formats.derivation import (
    MIN_COEF_FRAC_BITS,
    MIN_FRAC_BITS,
    FormatProblem,
    derive_formats,
)
from dtcnn.formats.step_size import MIN_ETA_FRAC_BITS, derive_eta_frac_bits
from dtcnn.ir.equation import (
    CellModel,
    LayerEquation,
    Templates,
    list_image_planes,
)
from dtcnn.ir.network import NumberFormats
from dtcnn.ir.planes import BoundaryRule, ImagePlane, InitialPlane, StatePlane
from dtcnn.ir.terms import Taps
from dtcnn.limits import (
    MAX_FRAC_BITS,
    MAX_LAYERS,
    MAX_SEED,
    MAX_STATE_BITS,
    MAX_STEPS,
    MAX_TAP_POINTS,
    MAX_TERMS,
)
from dtcnn.messages import format_value, suggest_name
from dtcnn.schema.config_model import ConfigModel, StrictBool, StrictInt
from dtcnn.schema.hardware import Hardware
from dtcnn.schema.numbers import Number, StepSize, Template, make_range_validator
from dtcnn.schema.recoder import Recoder
from dtcnn.schema.template_expansion import expand_templates
from dtcnn.schema.terms import LayerTerm, parse_plane

FORMAT = 1
_FORMAT_KEYS = {"layers", "cell_model", "input", "time", "eta", "steps", "tolerance"}

TimeModel = Literal["continuous", "discrete"]


def _make_number_or_word_validator(words: tuple[str, ...]) -> PlainValidator:
    def parse_value(value: Any) -> Any:
        if isinstance(value, str) and value[:1].isalpha():
            if value not in words:
                raise ValueError(
                    f"{format_value(value)} is not a number; {suggest_name(value, list(words))}"
                )
            return value
        return parse_exact_number(value)

    return PlainValidator(parse_value)


class Layer(ConfigModel):
    """A `[[layer]]` table: feedback template `a`, control template `b`, bias `z` and terms."""

    a: Template = ((Fraction(0),),)
    b: Template = ((Fraction(0),),)
    z: Number = Fraction(0)
    initial: (
        Annotated[Fraction | InitialPlane, _make_number_or_word_validator(get_args(InitialPlane))]
        | None
    ) = None
    boundary: Annotated[
        Fraction | BoundaryRule, _make_number_or_word_validator(get_args(BoundaryRule))
    ] = Fraction(0)
    mask: StrictBool = False
    """Whether a cell moves only where the mask image is positive."""
    terms: tuple[LayerTerm, ...] = Field((), validation_alias="term")

    def to_equation(
        self, layer_index: int, cell_model: CellModel = "chua-yang", *, is_state_read: bool = False
    ) -> LayerEquation[Fraction]:
        """Return the IR of this table as the layer at the 0-based `layer_index`.

        `is_state_read` means that a term of any layer of the design reads this layer's x.
        """
        initial = self.initial
        if cell_model == "full-signal-range" and isinstance(initial, Fraction):
            initial = max(Fraction(-1), min(initial, Fraction(1)))
        templates = Templates(Taps(self.a), Taps(self.b), self.z)
        standard = templates.build_equation(layer_index, initial, self.boundary)
        bias_terms = list(standard.bias_terms)
        feedback_terms = list(standard.feedback_terms)
        for term in self.terms:
            (bias_terms if term.is_static else feedback_terms).extend(term.to_terms(cell_model))
        return replace(
            standard,
            bias_terms=tuple(bias_terms),
            feedback_terms=tuple(feedback_terms),
            cell_model=cell_model,
            mask=self.mask,
            is_state_read=is_state_read,
        ).simplify_boundary()

    @classmethod
    def suggest_key(cls, unknown_key: str) -> str:
        if unknown_key == "template":
            return 'a template also sets design keys, so write Design(layers=[{"template": ...}])'
        return _suggest_key_table(unknown_key) or suggest_name(
            unknown_key, [*cls.get_file_keys(), "template"]
        )

    @field_validator("terms", mode="before")
    @classmethod
    def _validate_term_list(cls, terms: Any) -> Any:
        if not isinstance(terms, list | tuple):
            raise ValueError("should be a list of terms; write [[layer.term]] with two brackets")
        if len(terms) > MAX_TERMS:
            raise ValueError(f"a layer may have at most {MAX_TERMS} terms, not {len(terms)}")
        for key in (key for term in terms if isinstance(term, dict) for key in term):
            if key not in LayerTerm.model_fields and (hint := _suggest_key_table(key)):
                raise ValueError(f"unknown key {format_value(key)}; {hint}")
        return terms

    @field_validator("boundary")
    @classmethod
    def _validate_boundary(cls, boundary: Fraction | BoundaryRule) -> Fraction | BoundaryRule:
        if isinstance(boundary, Fraction) and abs(boundary) > 1:
            raise ValueError(f"should be from -1 to 1, not {float(boundary):g}")
        return boundary


def _build_equations(
    layers: Sequence[Layer], cell_model: CellModel
) -> tuple[LayerEquation[Fraction], ...]:
    planes = {
        parse_plane(name, cell_model)
        for layer in layers
        for term in layer.terms
        for name in term.plane_names.values()
    }
    return tuple(
        layer.to_equation(index, cell_model, is_state_read=StatePlane(index) in planes)
        for index, layer in enumerate(layers)
    )


class Fixed(ConfigModel):
    """The `[fixed]` table: number formats.

    In a `Design`, a `frac_bits` or `coef_frac_bits` that was not stated holds its derived value.
    """

    frac_bits: StrictInt = Field(MIN_FRAC_BITS, ge=0, le=MAX_FRAC_BITS)
    coef_frac_bits: StrictInt = Field(MIN_COEF_FRAC_BITS, ge=0, le=MAX_FRAC_BITS)
    eta_frac_bits: StrictInt = Field(MIN_ETA_FRAC_BITS, ge=0, le=MAX_FRAC_BITS)
    state_bits: StrictInt | None = Field(None, le=MAX_STATE_BITS)
    rounding: ModelRounding = "toward-zero"
    overflow: Overflow = "saturate"
    coef_digits: StrictInt | None = Field(None, ge=1, le=MAX_STATE_BITS)
    """The most signed powers of two in a coefficient; None for no limit."""
    datapath: Datapath = "exact"
    seed: StrictInt = Field(0, ge=0, le=MAX_SEED)
    """Selects the random numbers of stochastic rounding. Other modes ignore it."""

    @property
    def derived_keys(self) -> tuple[str, ...]:
        """Which of `frac_bits` and `coef_frac_bits` are not set explicitly."""
        keys = ("frac_bits", "coef_frac_bits")
        return tuple(key for key in keys if key not in self.model_fields_set)

    @classmethod
    def suggest_key(cls, unknown_key: str) -> str:
        return _suggest_key_table(unknown_key) or super().suggest_key(unknown_key)

    @model_validator(mode="after")
    def _validate_state_bits(self) -> Self:
        if self.state_bits is not None and self.state_bits < self.frac_bits + 2:
            raise ValueError(
                f"state_bits = {self.state_bits} cannot hold +1 with frac_bits = {self.frac_bits};"
                f" it should be at least {self.frac_bits + 2}"
            )
        return self


class Reduce(ConfigModel):
    """The `[reduce]` table: generate hardware for a shallower network, if it is approved."""

    preserve: Literal["function", "mosaic", "patterns"] = "function"
    drop: tuple[Annotated[StrictInt, Field(ge=1, le=MAX_LAYERS)], ...] = ()
    """Layers to remove, counted from 1. With none, the shallowest provable network is used."""

    @field_validator("drop", mode="before")
    @classmethod
    def _wrap_single_index(cls, drop: Any) -> Any:
        return drop if isinstance(drop, list | tuple) else (drop,)


class Document(ConfigModel):
    """The keys that design files and program files have in common."""

    format: StrictInt = Field(FORMAT, ge=1)
    name: str = Field("dtcnn_core", min_length=1, max_length=200)

    @classmethod
    def preprocess_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        # The version is checked first, since a newer format may have keys that are unknown here.
        format_version = keys.get("format")
        if isinstance(format_version, int) and format_version > FORMAT:
            raise InputError(
                f"format {format_value(format_version)} is newer than the supported format"
                f" {FORMAT}; upgrade dtcnn"
            )
        return keys

    @staticmethod
    def validate_table_array(tables: Any, key: str, limit: int) -> Any:
        """Return `tables` if it lists 1 to `limit` `[[key]]` tables, or raise `ValueError`."""
        if not isinstance(tables, list | tuple):
            raise ValueError(f"should be a list of {key}s; write [[{key}]] with two brackets")
        if not 1 <= len(tables) <= limit:
            raise ValueError(f"there may be 1 to {limit} {key}s, not {len(tables)}")
        return tables


class Design(Document):
    """The contents of a design file. Construct it with the file's keys, or use `dtcnn.load`."""

    positive: Polarity | None = None
    input: Literal["grey", "binary"] = "grey"
    """With "binary", model and core threshold the input: above 0 is +1, the rest is -1."""
    cell_model: CellModel = "chua-yang"
    time: TimeModel | None = None
    """The time model of the templates. It selects the default of `eta`."""
    eta: StepSize | None = None
    steps: StrictInt | None = Field(None, ge=0, le=MAX_STEPS)
    max_steps: StrictInt | None = Field(None, ge=1, le=MAX_STEPS)
    tolerance: Annotated[Number, make_range_validator(2)] = Fraction(1, 20)
    tolerance_cells: Annotated[Number, make_range_validator(1)] = Fraction(1, 100)
    certify: StrictBool = True
    layers: tuple[Layer, ...] = Field(validation_alias="layer")
    fixed: Fixed = Field(default_factory=Fixed, validate_default=True)
    hardware: Hardware = Field(default_factory=Hardware)
    reduce: Reduce | None = None
    recoder: Recoder | None = None

    @property
    def image_planes(self) -> tuple[ImagePlane, ...]:
        """The images that a frame must supply."""
        return list_image_planes(self.equations)

    @property
    def needs_second_image(self) -> bool:
        return "second-image" in self.image_planes

    @property
    def equations(self) -> tuple[LayerEquation[Fraction], ...]:
        """The IR of each layer, with the numbers as typed."""
        return _build_equations(self.layers, self.cell_model)

    @property
    def number_formats(self) -> NumberFormats:
        """The IR of `fixed`."""
        formats = NumberFormats(**dict(self.fixed))
        return formats if formats.is_stochastic else replace(formats, seed=0)

    @classmethod
    def preprocess_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return expand_templates(super().preprocess_keys(keys))

    @classmethod
    def suggest_key(cls, unknown_key: str) -> str:
        return _suggest_key_table(unknown_key) or super().suggest_key(unknown_key)

    @field_validator("layers", mode="before")
    @classmethod
    def _validate_layer_list(cls, layers: Any) -> Any:
        return cls.validate_table_array(layers, "layer", MAX_LAYERS)

    @field_validator("layers")
    @classmethod
    def _validate_terms(cls, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        tap_point_count = 0
        for layer_number, layer in enumerate(layers, 1):
            for term_number, term in enumerate(layer.terms, 1):
                path = f"layer[{layer_number}].term[{term_number}]"
                for key, name in term.plane_names.items():
                    plane = parse_plane(name)
                    if not isinstance(plane, str) and plane.layer_index >= len(layers):
                        raise InputError(
                            f'{path}.{key}: "{name}" is a plane of layer {plane.layer_index + 1},'
                            f" but the last layer is {len(layers)}"
                        )
                if term.function:
                    tap_point_count += len(Taps(term.taps).nonzero) * len(term.function.points)
                if tap_point_count > MAX_TAP_POINTS:
                    raise InputError(
                        f"{path}.function.points: a design may have at most {MAX_TAP_POINTS:,}"
                        " points, counted once for each non-zero tap of their term"
                    )
        return layers

    @field_validator("fixed")
    @classmethod
    def _derive_formats(cls, fixed: Fixed, info: ValidationInfo) -> Fixed:
        """Derived values stay out of `fixed.stated_keys`, so `replace` derives them again."""
        keys = info.data
        # A key that failed validation is absent, and its error is the one reported.
        if not fixed.derived_keys or _FORMAT_KEYS - keys.keys():
            return fixed
        return _fill_formats(fixed, keys)

    @model_validator(mode="after")
    def _validate_datapath(self) -> Self:
        if self.fixed.datapath == "exact":
            return self
        for layer_number, layer in enumerate(self.layers, 1):
            for term_number, term in enumerate(layer.terms, 1):
                if not term.is_static:
                    raise ValueError(
                        f'datapath = "{self.fixed.datapath}" allows only terms that read images,'
                        f" and layer[{layer_number}].term[{term_number}] reads a layer's x or y"
                    )
        return self

    @model_validator(mode="after")
    def _validate_bit_ports(self) -> Self:
        if self.hardware.ports != "bits":
            return self
        if self.input != "binary":
            raise ValueError(f'ports = "bits" needs input = "binary", not "{self.input}"')
        if "bias" in self.image_planes:
            raise ValueError('ports = "bits" cannot carry the bias image, which is grey')
        return self

    @model_validator(mode="after")
    def _derive_deep_pixel_formats(self) -> Self:
        """`hardware` is validated after `fixed`, so deeper pixels need a second derivation."""
        if self.hardware.pixel_bits > 8 and self.fixed.derived_keys:
            fixed = _fill_formats(self.fixed, dict(self), self.hardware.pixel_bits)
            object.__setattr__(self, "fixed", fixed)
        return self


def _fill_formats(fixed: Fixed, keys: dict[str, Any], pixel_bits: int = 8) -> Fixed:
    """Return `fixed` with its unstated formats derived from the design's other `keys`."""
    eta_frac_bits = fixed.eta_frac_bits
    if fixed.model_fields_set.isdisjoint(("frac_bits", "coef_frac_bits", "eta_frac_bits")):
        eta_frac_bits = derive_eta_frac_bits(keys["eta"])
    scale = 1 << eta_frac_bits
    problem = FormatProblem(
        equations=_build_equations(keys["layers"], keys["cell_model"]),
        binary_input=keys["input"] == "binary",
        eta=keys["eta"] and Fraction(keys["eta"] * scale // 1, scale),
        time=keys["time"],
        steps=keys["steps"],
        tolerance=keys["tolerance"],
        state_bits=fixed.state_bits,
        extra_pixel_bits=pixel_bits - 8,
        coef_digits=fixed.coef_digits,
        rounds_products=fixed.datapath == "per-product",
    )
    values: dict[str, Any] = derive_formats(problem) | fixed.stated_keys
    values["eta_frac_bits"] = eta_frac_bits
    return Fixed.model_construct(set(fixed.model_fields_set), **values)


def _suggest_key_table(key: str) -> str | None:
    """Return a hint naming the table that defines `key`, or None if no table does.

    In TOML a key belongs to the preceding table header, so misplaced keys are common.
    """
    keys_by_location = {
        "under [[layer]]": [*Layer.get_file_keys(), "template"],
        "under [[layer.term]]": LayerTerm.get_file_keys(),
        "under [fixed]": Fixed.get_file_keys(),
        "under [hardware]": Hardware.get_file_keys(),
        "above the first table": Design.get_file_keys(),
    }
    return next(
        (f"it belongs {location}" for location, keys in keys_by_location.items() if key in keys),
        None,
    )
