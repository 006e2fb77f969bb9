"""A model's preference between the two sentences of a pair."""
