"""Agglomeration on the device: its structs, the forest of clusters, and the links between their members."""
