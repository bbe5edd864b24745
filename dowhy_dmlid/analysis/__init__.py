"""Putting questions to a table, and reading the answers.

A ``Study`` owns a table, its folds and the models fitted so far. It runs an estimand through the
engine and returns a ``Result``, which keeps every row's influence. An ``Effect`` is the result of
one contrast; its tables, diagnostics and bounds are computed from what was kept, and fit nothing.
"""
