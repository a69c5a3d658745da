"""The sequential loops of hierarchical clustering, which run on the host for every device."""
