"""Hierarchical clustering. ``driver.py`` is the place to start reading."""
