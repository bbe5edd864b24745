"""Causal graphs: reading text, projecting hidden nodes out, separation."""
