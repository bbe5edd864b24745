"""A pickle opens only in the version that wrote it, and says so in any other."""

from __future__ import annotations

from typing import Any

from .._version import __version__


def _refusal(version: str) -> ValueError:
    return ValueError(
        f"This pickle was written by dowhy_dmlid {version}, and this is {__version__}. A pickle "
        "opens only in the version that wrote it. Install that version, or estimate again; "
        "estimate.to_dict() keeps results in a form that lasts."
    )


def _blank(kind: type, version: str) -> Any:
    """Unpickling calls this before it reads any state, whose classes may be gone."""
    if version != __version__:
        raise _refusal(version)
    return object.__new__(kind)


class Versioned:
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if not args and not kwargs:  # as in a pickle that carries no version
            raise _refusal("0.1.0")
        return super().__new__(cls)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _blank, (type(self), __version__), vars(self)
