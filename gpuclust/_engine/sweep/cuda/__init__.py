"""The kernel launches of the sweep."""
