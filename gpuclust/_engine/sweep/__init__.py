"""The sweep: it visits pairs of rows tile by tile, and hands each tile to a reducer."""
