"""The question, apart from any way of answering it.

An ``Estimand`` asks for the mean of some *outcomes* (functions of a row) under some *regimes*, over
a *population* (a weight on rows, known or learned). A new kind of outcome or of population is a
subclass here, and the engine takes it as it is.
"""
