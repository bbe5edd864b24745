"""Values that are missing at random, as one outer term around any score.

Columns with holes are taken in *stages*. At each, a row that has the stage counts 1/π times, where
π is its chance of having it, and the excess is taken off again by copies of it in which the stage
is hidden and imputed. A row that lacks the stage is imputed. These signed *versions* of a row have
shares that add up to 1, and any mean over them is right if either π or the imputation is. So the
engine scores versions as it scores rows, on every graph.
"""
