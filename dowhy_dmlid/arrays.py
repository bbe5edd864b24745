"""The one array type, and the size of the pieces in which large tables are worked through."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
CHUNK = 25_000  # rows
