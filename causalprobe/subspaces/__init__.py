"""Subspaces of a model's hidden space, and the ways of finding one."""
