"""The one place that differs between PyMC 5 with ArviZ 0.x, and PyMC 6 with ArviZ 1.x."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
import xarray as xr

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.0 on import
    import arviz


@contextmanager
def compiling() -> Iterator[None]:
    # With fast math, one seed gives different draws from a cold and a warm compile cache.
    # Numba runs the model, so PyMC 5 has no use for the C compiler and BLAS that it looks for.
    with pytensor.config.change_flags(numba__fastmath=False, cxx=""), warnings.catch_warnings():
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
