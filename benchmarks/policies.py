"""Shifts, rules and doses at n = 5,000: python benchmarks/policies.py [study ...] [--runs 300]"""

import numpy as np
from common import estimate, main, model_of, repeat, show, summary
from econml.dml import LinearDML
from policy_models import DOSE_MODELS, POLICY_MODELS, true_mean

N = 5000
PEER_RUNS = 20


def one_policy(name, seed):
    make, control, treated = POLICY_MODELS[name]
    result = estimate(model_of(make(N, seed)), control_value=control, treatment_value=treated)
    return result.value, result.get_standard_error()


def policies(runs):
    rows = {}
    for name, (make, control, treated) in POLICY_MODELS.items():
        truth = true_mean(make(1, 0), treated) - true_mean(make(1, 0), control)
        values, errors = repeat(one_policy, runs, name).T
        rows[name] = {"truth": truth, **summary(values - truth, errors)}
    show(f"Shifts, a continuous free variable and a rule, {runs} runs", rows)


def our_contrasts(name, seed):
    make, pairs = DOSE_MODELS[name]
    model = model_of(make(N, seed))
    found = [
        estimate(model, control_value=low, treatment_value=high, fit_estimator=False)
        for low, high in pairs
    ]
    return [(result.value, result.get_standard_error()) for result in found]


def peer_slopes(name, seed):
    """Both peers fit a line, so a contrast is their slope times the difference in dose."""
    example = DOSE_MODELS[name][0](N, seed)
    model, data = model_of(example), example.data
    regression = model.estimate_effect(
        model.identify_effect(), method_name="backdoor.linear_regression", effect_modifiers=[]
    )
    dml = LinearDML(random_state=0).fit(data.Y, data.X, W=data.drop(columns=["X", "Y"]))
    return regression.value, float(dml.ate())


def doses(runs):
    rows = {}
    for name, (make, pairs) in DOSE_MODELS.items():
        ours, slopes = repeat(our_contrasts, runs, name), repeat(peer_slopes, PEER_RUNS, name)
        for k, (low, high) in enumerate(pairs):
            truth = true_mean(make(1, 0), high) - true_mean(make(1, 0), low)
            found = summary(ours[:, k, 0] - truth, ours[:, k, 1])
            peers = np.sqrt(np.mean((slopes * (high - low) - truth) ** 2, axis=0))
            del found["honest"]
            rows[f"{name}, {high} against {low}"] = {"truth": truth, **found} | dict(
                zip(["rmse, DoWhy linear", "rmse, LinearDML"], peers, strict=True)
            )
    show(f"Dose-response contrasts, {runs} runs ({PEER_RUNS} for the peers)", rows)


if __name__ == "__main__":
    main(__doc__, (policies, doses), runs=300)
