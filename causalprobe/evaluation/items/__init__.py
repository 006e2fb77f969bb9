"""Minimal pairs, before any model sees them."""
