"""Structural probes (Hewitt and Manning 2019): training, scoring and storing them."""
