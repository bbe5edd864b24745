"""From a formula and column types to a record of what will be fitted."""
