"""Tells when learning with a label has only memorised its examples."""

import warnings

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.errors import MemorisingWarning

# Fewer are likely to be examples that someone chose, one of each kind.
_LEAST_SEQUENCES = 20
_NEARLY_ALL = 0.75


def warn_if_memorised(states: pa.Table, stacklevel: int = 1) -> bool:
    """Given a detector's `states()`. It says whether it warned."""
    counts = states["count"].filter(pc.greater(pc.list_value_length(states["outputs"]), 0)).to_numpy()
    lone = int((counts == 1).sum())
    if len(counts) < _LEAST_SEQUENCES or lone < _NEARLY_ALL * len(counts):
        return False
    warnings.warn(
        f"{lone:,} of the {len(counts):,} sequences that end in a label occur only once, so detect will "
        "seldom meet them again. To find the short patterns that they share, use `ettflow mine`, or "
        "ettflow.mine() in Python: see docs/mining.md",
        MemorisingWarning,
        stacklevel=stacklevel + 1,
    )
    return True
