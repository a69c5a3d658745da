"""The sequential loops of DBSCAN, OPTICS and HDBSCAN, which run on the host for every device."""
