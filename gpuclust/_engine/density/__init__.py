"""The engine's part of DBSCAN, OPTICS and HDBSCAN."""
