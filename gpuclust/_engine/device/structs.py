"""The type of the engine's arrays, and the field types of the structs that cross into compiled code."""

from __future__ import annotations

from functools import cache
from typing import Annotated, Any, TypeAlias, get_type_hints

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A *native* array: NumPy's on the host and CuPy's on a GPU. The engine uses only what the two have in common."""

# A struct's array fields have a fixed element type, and may be None where its settings leave them unused. They are
# arrays in Python and bare pointers in compiled code, so a type checker cannot give them one type.
Int32s = Annotated[Any, "int32s"]
Int64s = Annotated[Any, "int64s"]
Doubles = Annotated[Any, "float64s"]
Reals = Annotated[Any, "reals"]
"""An array in the working precision."""

Real = Annotated[float, "real"]
"""A number in the working precision."""
Flag = Annotated[int, "flag"]
"""A small integer that CUDA takes at compile time, as a macro named after the field."""


@cache
def field_kinds(struct: type) -> tuple[str, ...]:
    """Returns the tag of each field, such as ``"reals"``, or ``""`` for a field of a plain type."""
    hints = get_type_hints(struct, include_extras=True)
    return tuple(getattr(hint, "__metadata__", ("",))[0] for hint in hints.values())
