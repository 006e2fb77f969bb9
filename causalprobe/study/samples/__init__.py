"""The samples table, which is all that passes from sampling to analysis. No torch."""
