"""The engine's part of density peaks."""
