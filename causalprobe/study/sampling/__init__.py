"""Running the arms on a model, and writing the samples table."""
