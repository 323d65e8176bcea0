"""Marks for a built-in's options, as in `key: Annotated[str, Mark.SECRET]`. They decide what is stored of a value."""

from enum import Enum, auto
from typing import Annotated

from annotated_types import Interval

MaxErrors = Annotated[float, Interval(ge=0, le=1)]
"""Not in models.py, which `make check-gpu` imports where there is no annotated_types."""


class Mark(Enum):
    SECRET = auto()
    """It must come whole from an environment variable."""
    PRIVATE = auto()
    """It may stand in the job, but only a slow hash of it is stored."""
    UNRECORDED = auto()
    """It says where or how fast the work is done. It is not stored, and changing it computes nothing again."""
