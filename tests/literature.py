"""Graphs with published verdicts.

From Pearl (Causality), Tian (2002), Shpitser and Pearl (2008), Tikka and Karvanen (2017), Pearl and
Mackenzie (2018), Jung, Tian and Bareinboim (2021), and Bhattacharya, Nabi and Shpitser (2022).
"""

from exact import problem

# name: (problem, identifiable)
LITERATURE = {
    "pearl_3_8b_confounded_mediator": (problem("X-Z X-Y Z-Y", "Z-Y", "X", "Y"), True),
    "pearl_3_8e_front_door": (problem("X-Z Z-Y", "X-Y", "X", "Y"), True),
    "pearl_3_8g_tian": (
        problem("Z2-X Z2-Z1 Z2-Z3 X-Z1 Z3-Y Z1-Y", "Z2-X Z2-Y X-Z3 X-Y", "X", "Y"),
        True,
    ),
    "pearl_sequential_plan": (problem("X1-Z X1-Y X1-X2 Z-X2 X2-Y", "X1-Z Z-Y", "X1 X2", "Y"), True),
    "tian_2002_verma_chain": (
        problem("V1-V2 V2-V3 V3-V4 V4-V5", "V1-V3 V2-V4 V3-V5", "V1", "V5"),
        True,
    ),
    "shpitser_pearl_3a_two_outcomes": (
        problem("W1-X X-Y1 W2-Y2", "W1-W2 W1-Y1 W1-Y2 X-W2", "X", "Y1 Y2"),
        True,
    ),
    "tikka_karvanen_1_front_door_with_covariate": (
        problem("W-X W-Z X-Z Z-Y", "X-Y", "X", "Y"),
        True,
    ),
    "napkin": (problem("W-R R-X X-Y", "W-X W-Y", "X", "Y"), True),
    "jung_2021_plan_id": (
        problem("X1-R X1-Z X1-X2 Z-X2 R-Y X2-Y", "X1-Z X1-Y Z-Y", "X1 X2", "Y"),
        True,
    ),
    "bns_primal_fixable_1": (problem("C-T C-M C-L C-Y T-M M-L M-Y L-Y", "T-L T-Y", "T", "Y"), True),
    "pearl_3_9a_bow": (problem("X-Y", "X-Y", "X", "Y"), False),
    "pearl_3_9b_confounded_child": (problem("X-Z Z-Y", "X-Z", "X", "Y"), False),
    "pearl_3_9e_collapsed_napkin": (problem("Z-X X-Y", "X-Z Z-Y", "X", "Y"), False),
    "pearl_3_9h_hedge": (problem("Z1-X X-Z2 Z2-Y", "Z1-X Z1-Z2 Z1-Y X-Y", "X", "Y"), False),
}
