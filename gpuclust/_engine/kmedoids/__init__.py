"""The engine's part of k-medoids."""
