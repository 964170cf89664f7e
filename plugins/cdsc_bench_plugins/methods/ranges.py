"""Constrained types for method parameters. Values are validated before a run starts."""

from typing import Annotated

from msgspec import Meta

PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
SequenceLength = Annotated[int, Meta(ge=4)]
Positive = Annotated[float, Meta(gt=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
ProperShare = Annotated[float, Meta(gt=0, lt=1)]
"""A fraction in the open interval (0, 1)."""
NonNegative = Annotated[float, Meta(ge=0)]
FractionBelowOne = Annotated[float, Meta(ge=0, lt=1)]
