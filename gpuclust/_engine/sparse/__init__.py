"""The engine's part of sparse rows."""
