"""Loading a language model, and running it with edits."""
