"""The state of Borůvka's rounds, which ``cpu/spanning.py`` and ``kernels/reductions/spanning.cu`` step through.

Items go by their *place* in the sweep's order, where neighbours lie close together in memory. An item's *key* is its
own index, which decides ties. A component is known by the place of its root.
"""

from __future__ import annotations

from typing import NamedTuple

from gpuclust._engine.device.structs import Int32s, Int64s, Reals

END_BITS = 32
"""An edge's *word* holds its lower key above this many bits for its higher key, so that words sort as edges tie."""
NO_WORD = 2**62
NO_END = -1


class Forest(NamedTuple):
    # These are fixed.
    keys: Int32s
    places: Int32s  # The place of each key.
    cores: Reals  # No edge of an item is shorter than this.
    list_raws: Reals  # [item][k]: the raw distances to its nearest neighbours, before the cores raise them.
    list_ends: Int32s  # [item][k]
    n_items: int
    k: int
    lists_are_exact: int  # Whether the first listed edge that leaves a component is its item's lightest.
    # These describe each item.
    labels: Int32s
    floors: Reals  # Below this the item has no unlisted edge to another component.
    best_raws: Reals  # Its lightest known edge to another component.
    best_ends: Int32s  # The end of that edge, or NO_END.
    is_exact: Int32s  # Whether no unknown edge of the item is lighter.
    must_search: Int32s
    # These describe each component, at its root.
    parents: Int32s
    sizes: Int32s
    lightest: Reals  # The raw length of its lightest known edge.
    words: Int64s  # The word of the edge that it takes in this round, or NO_WORD.
    waits: Int32s  # Whether it sits this round out.
    # A root that joins another component keeps the edge by which it did.
    tree_raws: Reals
    tree_words: Int64s
    n_joined: Int32s  # One counter.


class Search(NamedTuple):
    """The arrays of a ``Nearest`` sweep for some of the items. Those with an entry for each row are padded."""

    rows: Int64s
    row_tags: Int32s
    row_cores: Reals
    best: Reals  # [slice][stride]
    best_keys: Int32s
    n_rows: int
    n_slices: int
    stride: int
