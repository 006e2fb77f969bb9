"""The one place that differs between PyMC 5 with ArviZ 0.x, and PyMC 6 with ArviZ 1.x."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
import xarray as xr
from numba.core.config import reload_config

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.0 on import
    import arviz

LIGHT = {"NUMBA_OPT": "1", "NUMBA_LOOP_VECTORIZE": "0"}


@contextmanager
def _optimising_less() -> Iterator[None]:
    """On arrays this small, Numba's fuller optimisation costs half a minute and gains nothing."""
    unset = {name: value for name, value in LIGHT.items() if name not in os.environ}
    os.environ.update(unset)
    reload_config()
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]
        reload_config()


@contextmanager
def compiling() -> Iterator[None]:
    # With fast math, one seed gives different draws from a cold and a warm compile cache.
    # Numba runs the model, so PyMC 5 has no use for the C compiler and BLAS that it looks for.
    flags = pytensor.config.change_flags(numba__fastmath=False, cxx="")
    with flags, _optimising_less(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield


def group(trace: Any, name: str) -> xr.Dataset:
    found = trace[name]
    return found if isinstance(found, xr.Dataset) else found.to_dataset()


def diagnostics(draws: np.ndarray) -> dict[str, float]:
    """Rank-normalised R-hat and bulk ESS of draws (chain, draw); NaN for a constant."""
    if not np.ptp(draws) > 1e-12:
        return {"r_hat": np.nan, "ess_bulk": np.nan}
    return {"r_hat": float(arviz.rhat(draws)), "ess_bulk": float(arviz.ess(draws, method="bulk"))}
