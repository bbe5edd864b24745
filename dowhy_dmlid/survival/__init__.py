"""Censored lifetimes, as outcomes that any formula can take.

The outcome is a sink of the graph, so any stand-in with the same mean given the other variables can
replace it. Here the stand-in weights each event by its chance of being seen, and adds what the
event hazard expects of those who were censored. It is right if either hazard is.
"""
