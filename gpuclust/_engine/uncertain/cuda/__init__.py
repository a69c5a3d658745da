"""The kernel launches of uncertain objects."""
