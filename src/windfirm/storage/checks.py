"""What each method uses to check a loaded model, before any kernel indexes with it."""

from typing import Any

import numpy as np


def require(condition: Any, what: str) -> None:
    """Refuse the model unless `condition` holds."""
    if not condition:
        raise ValueError(f"the model is damaged in its {what}")


def is_array(value: Any, dtype: Any, *shape: int | None) -> bool:
    """Whether `value` is an array of this type and shape, in which None is any length."""
    if not (isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == len(shape)):
        return False
    return all(wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True))
