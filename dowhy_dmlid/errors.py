"""The errors and warnings that users can catch or filter."""


class NotIdentifiableError(ValueError):
    """The graph does not determine the effect, however much data there is."""


class NotEstimableError(ValueError):
    """The graph determines the effect, but this data cannot estimate it."""


class OverlapWarning(UserWarning):
    """Some rows have almost no counterpart under a value that the formula needs."""
