"""`evaluate`: errors on minimal pairs, with no intervention."""
