"""From a plan and a table to cross-fitted row scores."""
