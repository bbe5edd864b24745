"""From influence functions to intervals.

An estimate is a mean of row scores, and a row's *influence* is its score less that mean. So the
variance of any contrast, subgroup or regression of estimates is that of the same arithmetic on
rows. ``Influence`` holds the rows of one split, ``Estimates`` the numbers of all splits, and
``contrasts`` compares two arms. Nothing here knows of graphs or nuisances.
"""
