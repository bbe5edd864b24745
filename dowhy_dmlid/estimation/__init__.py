"""The engine: compile, fit, score.

    estimand --compile--> Program --fit--> Nuisances --score--> Influence

A formula is arithmetic on terms, and each term is a chain of steps. A step has two *nuisances*: a
regression, and a *Riesz weight* on its residual. Their errors reach the estimate only as a product,
provided that they are *cross-fitted*: each row is scored by models that never saw it.
"""
