"""NumPy and SciPy, imported on first use, and type aliases for their arrays.

`cdsc-bench list` imports every plugin. A plugin that imports `np` and `scipy` from this module does
not slow that command down.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any


class Deferred(ModuleType):
    """A proxy that imports a module on first attribute access.

    Unlike `importlib.util.LazyLoader`, it adds nothing to `sys.modules`, so other importers are
    unaffected.

    Args:
        name: The absolute name of the module.
    """

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(import_module(self.__name__), name)
        return value


if TYPE_CHECKING:
    import numpy as np
    import scipy
else:
    np, scipy = Deferred("numpy"), Deferred("scipy")

type Array = np.ndarray[Any, np.dtype[Any]]
type Sparse = scipy.sparse.csr_array[Any, tuple[int, int]]

__all__ = ["Array", "Deferred", "Sparse", "np", "scipy"]
