"""The kernel launches of the reductions that are not sweeps."""
