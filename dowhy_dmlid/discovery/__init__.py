"""Learning equivalence classes from a table."""
