"""An effect that no adjustment set can give: Pearl's napkin graph."""

from dowhy import CausalModel

import dowhy_dmlid

example = dowhy_dmlid.datasets.napkin(n=5000, continuous=True)
graph = dowhy_dmlid.read_graph("W -> R -> X -> Y; W <-> X; W <-> Y")
model = CausalModel(example.data, treatment="X", outcome="Y", graph=graph)

estimand = model.identify_effect(method_name="dmlid")
print(estimand, end="\n\n")

estimate = model.estimate_effect(estimand, method_name="dmlid")
print(estimate, end="\n\n")
print(f"True effect: {example.true_effect:.3f}")
print(f"Naive difference in means: {example.naive_effect:.3f}")
