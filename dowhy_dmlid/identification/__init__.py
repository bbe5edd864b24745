"""From a graph and a query to a formula, without data."""
