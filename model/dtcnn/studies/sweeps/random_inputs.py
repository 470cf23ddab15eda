"""Seeded random templates, images and rounding seeds.

Each sample is derived from a hash of the seed and its sample number, so it does not depend on the
machine, the NumPy version or the sample count.
"""

import hashlib
from fractions import Fraction
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from dtcnn.errors import InputError
from dtcnn.fixed_point.pixels import Image, check_size
from dtcnn.limits import MAX_RADIUS, MAX_SIDE, MAX_SWEEP_POINTS
from dtcnn.schema.config_model import ConfigModel, StrictBool, StrictInt
from dtcnn.schema.design import Design, Fixed, Layer
from dtcnn.schema.numbers import Positive
from dtcnn.studies.sweeps.defaults import CONSTANT_DEFAULTS

_STEPS_PER_UNIT = 1000
RANDOM_FIXED = Fixed(**CONSTANT_DEFAULTS.fixed_keys)


def _generate_bytes(kind: str, seed: int, sample_number: int, count: int) -> bytes:
    return hashlib.shake_128(f"dtcnn {kind} {seed} {sample_number}".encode()).digest(count)


def derive_rounding_seed(seed: int, point_number: int) -> int:
    """Return the 32-bit `[fixed]` seed of the one-based `point_number`, in the study of `seed`."""
    return int.from_bytes(_generate_bytes("rounding", seed, point_number, 4), "little")


class RandomTemplates(ConfigModel):
    """The `[random_templates]` table: one-layer designs that start from their input."""

    count: StrictInt = Field(ge=1, le=MAX_SWEEP_POINTS)
    rows: StrictInt = Field(3, ge=1, le=2 * MAX_RADIUS + 1)
    columns: StrictInt = Field(3, ge=1, le=2 * MAX_RADIUS + 1)
    magnitude: Positive = Fraction(2)
    """The bound on the uniformly distributed taps of A. The bound for B's single tap and z is 1."""
    symmetric: StrictBool = True

    @field_validator("rows", "columns")
    @classmethod
    def _validate_odd_side(cls, side: int) -> int:
        if side % 2 == 0:
            raise ValueError(f"should be odd, not {side}")
        return side

    def generate(self, seed: int, sample_number: int) -> Design:
        """Return the design for `seed` and the one-based `sample_number`."""
        data = _generate_bytes("template", seed, sample_number, 4 * (self.rows * self.columns + 2))
        b, z, *taps = (
            Fraction(word % (2 * _STEPS_PER_UNIT + 1) - _STEPS_PER_UNIT, _STEPS_PER_UNIT)
            for word in np.frombuffer(data, "<u4").tolist()
        )
        if self.symmetric:
            half = len(taps) // 2
            taps[half + 1 :] = reversed(taps[:half])
        a = np.reshape([tap * self.magnitude for tap in taps], (self.rows, self.columns))
        layer = Layer(a=a, b=b, z=z, initial="input")
        keys: dict[str, Any] = {"fixed": RANDOM_FIXED, **CONSTANT_DEFAULTS.design_keys}
        return Design(name=f"random_{sample_number}", positive="white", layers=(layer,), **keys)


class RandomImages(ConfigModel):
    """The `[random_images]` table: 8-bit noise."""

    count: StrictInt = Field(1, ge=1, le=MAX_SWEEP_POINTS)
    width: StrictInt = Field(ge=1, le=MAX_SIDE)
    height: StrictInt = Field(ge=1, le=MAX_SIDE)
    binary: StrictBool = False

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        try:
            check_size(self.width, self.height)
        except InputError as error:
            raise ValueError(str(error)) from None
        return self

    def generate(self, seed: int, sample_number: int) -> Image:
        """Return the image for `seed` and the one-based `sample_number`."""
        data = _generate_bytes("image", seed, sample_number, self.width * self.height)
        pixels = np.frombuffer(data, np.uint8).reshape(self.height, self.width)
        return (pixels >> 7) * np.uint8(255) if self.binary else pixels
