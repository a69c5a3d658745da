"""The engine's part of uncertain objects."""
