"""The kernel launches of k-means."""
