"""Regression and classification on arrays, with no notion of causality."""
