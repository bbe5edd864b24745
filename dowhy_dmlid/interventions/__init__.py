"""What a treatment can be set to: a level, a rule, a shift or a dose.

Each kind is one module behind the protocol ``Intervention``, and no code elsewhere asks which kind
it has. A *regime* gives one intervention to each treatment; ``regimes`` reads them from what users
type.
"""

from .rule import Rule
from .shift import Shift

__all__ = ["Rule", "Shift"]
