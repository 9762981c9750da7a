import numpy as np

from onad_cli.numerics.arrays import Floats


def to_decimals(values: Floats, decimals: Floats) -> Floats:
    """Each to its own number, which may be negative. Where that is not exact, it stays as it is."""
    with np.errstate(all="ignore"):
        power = 10.0 ** np.abs(decimals)
        whole = np.round(np.where(decimals > 0, values * power, values / power))
        rounded = np.where(decimals > 0, whole / power, whole * power)
    return np.where((np.abs(decimals) <= 22) & (np.abs(whole) < 2**53), rounded, values) + 0.0
