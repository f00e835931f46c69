"""The array type used in annotations. Docstrings state each array's shape, type and unit."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
