"""Does quitting smoking make people gain weight? And does smoking less?

The data is the NHANES I Epidemiologic Follow-up Study, as used in Hernán and Robins, Causal
Inference: What If, from the package causaldata. The book finds 3.4 to 3.5 kg (2.4 to 4.5).
"""

from causaldata import nhefs_complete
from dowhy import CausalModel
from matplotlib import pyplot

from dowhy_dmlid import Shift

data = nhefs_complete.load_pandas().data
covariates = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs"]
covariates += ["exercise", "active", "wt71"]

quitting = CausalModel(data, "qsmk", "wt82_71", common_causes=covariates)
estimate = quitting.estimate_effect(method_name="dmlid")
print(estimate, estimate.sensitivity(), sep="\n\n", end="\n\n")

# The change in cigarettes a day is a dose. As in the book, keep those who smoked at most 25.
moderate = data[data.smokeintensity <= 25]
change = CausalModel(moderate, "smkintensity82_71", "wt82_71", common_causes=covariates)
fewer = change.estimate_effect(method_name="dmlid", control_value=0, treatment_value=-10)
print(fewer, fewer.curve(range(-20, 25, 5)).round(2), sep="\n\n", end="\n\n")
change.estimate_effect(method_name="dmlid", treatment_value=Shift(-5)).interpret()

fewer.plot()
pyplot.show()
