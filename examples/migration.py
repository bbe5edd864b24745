"""An ordinary DoWhy workflow, before and after: one import and one method name change."""

import numpy as np
import pandas as pd
from dowhy import CausalModel

import dowhy_dmlid  # noqa: F401 - makes "dmlid" a method name

# A coupon adds 5 to a customer's spending, and 3 more for members. The young and the old get more
# coupons and spend less, which a straight line in age cannot adjust for.
rng = np.random.default_rng(0)
age, member = rng.integers(18, 80, 4000), rng.random(4000) < 0.5
distance = np.abs(age - 48) / 15
coupon = rng.random(4000) < 0.2 + 0.3 * distance
spending = 60 - 8 * distance**2 + coupon * (5 + 3 * member) + rng.normal(0, 6, 4000)
data = pd.DataFrame({"age": age, "member": member, "coupon": coupon, "spending": spending})

graph = "digraph { age -> coupon; age -> spending; member -> spending; coupon -> spending }"
model = CausalModel(data, treatment="coupon", outcome="spending", graph=graph)
estimand = model.identify_effect()

before = model.estimate_effect(estimand, "backdoor.linear_regression", effect_modifiers=[])
after = model.estimate_effect(estimand, "dmlid")
print(f"Truth 6.5, linear regression {before.value:.2f}, dmlid {after.value:.2f}\n")
print(after, after.conditional_effects("member").round(2), sep="\n\n", end="\n\n")

for refuter in ("placebo_treatment_refuter", "random_common_cause", "data_subset_refuter"):
    print(model.refute_estimate(estimand, after, refuter, num_simulations=10, random_state=0))
