"""Language models: hidden states up to a layer, and logits from a patch there."""
