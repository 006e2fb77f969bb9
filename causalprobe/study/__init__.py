"""The Synth-tax study: move a distractor inside a probe's subspace, and test what that does."""
