"""Masked language models: hidden states up to a layer, and verb logits from there on."""
