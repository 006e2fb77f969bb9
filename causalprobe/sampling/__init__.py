"""Running interventions on a model and writing the samples table."""
