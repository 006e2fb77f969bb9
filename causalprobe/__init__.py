"""Test causal claims about what a language model's representations do.

The names in `__all__` are the public interface; submodules are not. Each is imported on first
use, so that analysis never loads torch and `--help` loads nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
