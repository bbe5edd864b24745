"""Everything that touches DoWhy."""
