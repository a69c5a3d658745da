"""Compiled loops of the validity indices."""
