"""The field types of the structs that cross into compiled code."""

from __future__ import annotations

from functools import cache
from typing import Annotated, Any, get_type_hints

Array = Any
"""A native array of any type."""

# Arrays of a fixed type, which may be None where the settings leave them unused. Reals are in the working precision.
Int32s = Annotated[Any, "int32s"]
Int64s = Annotated[Any, "int64s"]
Doubles = Annotated[Any, "float64s"]
Reals = Annotated[Any, "reals"]

Real = Annotated[float, "real"]
Flag = Annotated[int, "flag"]
"""A small integer that CUDA takes at compile time, as a macro named after the field."""


@cache
def field_kinds(struct: type) -> tuple[str, ...]:
    """Per field its tag from above, or "" for a plain one."""
    hints = get_type_hints(struct, include_extras=True)
    return tuple(getattr(hint, "__metadata__", ("",))[0] for hint in hints.values())
