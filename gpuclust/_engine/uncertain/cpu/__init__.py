"""The Numba code of uncertain objects. ``structs`` says what each function computes."""

from gpuclust._engine.uncertain.cpu.grid_density import grid_density
from gpuclust._engine.uncertain.cpu.lattice_density import lattice_density
from gpuclust._engine.uncertain.cpu.log_density import PIECE_LENGTH, log_density
from gpuclust._engine.uncertain.cpu.sparse_product import blank_table, sparse_product
from gpuclust._engine.uncertain.cpu.worlds import world_reaches

__all__ = [
    "PIECE_LENGTH",
    "blank_table",
    "grid_density",
    "lattice_density",
    "log_density",
    "sparse_product",
    "world_reaches",
]
