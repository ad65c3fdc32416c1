"""Type aliases that several layers share."""

import os
from typing import Any

StrPath = str | os.PathLike[str]
type CsrArrays = tuple[Any, Any, Any]  # the indptr, indices and data arrays
