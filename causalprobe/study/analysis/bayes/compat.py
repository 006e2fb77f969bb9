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


def diagnostics(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised R-hat and bulk ESS of draws (chain, draw, n); NaN for a constant."""
    r_hat, ess = np.full((2, draws.shape[2]), np.nan)
    if (varies := np.ptp(draws, axis=(0, 1)) > 1e-12).any():
        data = xr.Dataset({"x": (("chain", "draw", "n"), draws[:, :, varies])})
        r_hat[varies] = arviz.rhat(data)["x"].to_numpy()
        ess[varies] = arviz.ess(data, method="bulk")["x"].to_numpy()
    return r_hat, ess
