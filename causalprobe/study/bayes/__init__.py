"""The hierarchical fit of A6."""
