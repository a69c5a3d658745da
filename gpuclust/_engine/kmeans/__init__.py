"""The engine's part of k-means."""
