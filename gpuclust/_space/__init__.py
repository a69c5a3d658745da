"""The one door to the engine: algorithms call the methods of a ``Space``, and import nothing below it."""

from gpuclust._space.space import Space

__all__ = ["Space"]
