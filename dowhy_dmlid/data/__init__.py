"""The user's table, made ready for cross-fitting.

A ``Table`` owns the graph's columns, each typed and encoded once, with the ``Units`` that say what
a row stands for. A ``Sample`` is those rows merged, sorted and dealt into folds, so that neither
their order nor their dtypes can change a result.
"""
