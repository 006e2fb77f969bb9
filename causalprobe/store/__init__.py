"""A run's folder, the only thing that passes from sampling to analysis. No torch."""
