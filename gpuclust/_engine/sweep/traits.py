"""What a reducer declares about itself, so that the sweep can run it without knowing its name.

A reducer is a ``NamedTuple`` under the ``@reducer`` decorator. Tile shapes decide the order in which sums are added,
so a change to one can change their last bits.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

_Struct = TypeVar("_Struct", bound=type)

FEW_FEATURES = 4
"""Up to this many features, boxes skip most pairs, so small tiles pay."""


class ProductUse(enum.Enum):
    """What the dot-product bounds of wide Euclidean rows can do for a reducer; see ``dot_product_bounds``."""

    NONE = enum.auto()
    COMPARES = enum.auto()
    """It only compares distances, so bounds decide most pairs. Its tile must define ``doubts``."""
    SUMS_ROOTS = enum.auto()
    """It adds up roots, which halves the relative error. A GPU's finer codes are then close enough to keep."""


def compares_only(_: Any) -> ProductUse:
    return ProductUse.COMPARES


class CpuTile(NamedTuple):
    rows: int | None = None  # in a task; by default one vector of the processor
    leaf: int | None = None  # columns between two box tests; by default chosen from the number of features
    n_tasks: int = 256  # into which a sweep is cut, if it has the columns for that


class CpuTiles(NamedTuple):
    """A reducer's tile for each kind of input on the CPU."""

    narrow: CpuTile = CpuTile()
    wide: CpuTile = CpuTile()
    sparse: CpuTile = CpuTile(n_tasks=32)
    matrix: CpuTile | None = None  # by default as for narrow rows


class GpuTile(NamedTuple):
    rows: int = 4  # of one thread
    step: int = 8  # columns in a register tile
    leaf: int = 128  # columns between two box tests
    blocks: int = 3  # that must fit the registers of one multiprocessor at once


class GpuTiles(NamedTuple):
    """A reducer's tile under a float32 norm on a GPU, with and without boxes, and for few and many features.

    Small groups of rows prune better. Large ones load less per pair, and spread the cost of shuffles.
    """

    dense_few: GpuTile = GpuTile()
    dense_many: GpuTile = GpuTile()
    pruned_few: GpuTile = GpuTile()
    pruned_many: GpuTile = GpuTile()
    n_tasks: int = 2**16


@dataclass(frozen=True)
class Traits:
    header: str
    subject: str
    cpu_module: str
    products: Callable[[Any], ProductUse] | None
    cpu: CpuTiles
    gpu: GpuTiles


_DECLARED: dict[type, Traits] = {}


def reducer(
    *,
    header: str,
    cpu_module: str,
    subject: str = "pairs",
    products: Callable[[Any], ProductUse] | None = None,
    cpu: CpuTiles | None = None,
    gpu: GpuTiles | None = None,
) -> Callable[[_Struct], _Struct]:
    """Declares a struct to be a reducer.

    ``header`` is the file under ``kernels/`` with the CUDA struct of the same name, and ``cpu_module`` the module
    that registers its Numba methods, which is imported when first needed. A progress bar calls a pass ``subject``.
    ``products`` says for one instance whether dot-product bounds can serve it.
    """

    def declare(struct: _Struct) -> _Struct:
        _DECLARED[struct] = Traits(header, subject, cpu_module, products, cpu or CpuTiles(), gpu or GpuTiles())
        return struct

    return declare


def traits_of(reducer_type: type) -> Traits:
    return _DECLARED[reducer_type]


def subject_of(instance: Any) -> str:
    return traits_of(type(instance)).subject


def product_use(instance: Any) -> ProductUse:
    products = traits_of(type(instance)).products
    return ProductUse.NONE if products is None else products(instance)
