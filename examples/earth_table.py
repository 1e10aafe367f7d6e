"""Fit a table as it is read, with its gaps and text columns.

    python earth_table.py TABLE TARGET

The picture in the manual is of the California housing table, with `median_house_value` as the
target. Without arguments, this uses the diabetes study that scikit-learn ships, with sex as text
and a tenth of the body mass indices blanked.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import windfirm as wf

if len(sys.argv) == 3:
    table, target = pd.read_csv(sys.argv[1]), sys.argv[2]
elif len(sys.argv) == 1:
    table, target = load_diabetes(as_frame=True, scaled=False).frame, "target"
    table["sex"] = table["sex"].map({1: "first", 2: "second"})
    table["bmi"] = table["bmi"].mask(np.random.default_rng(0).random(len(table)) < 0.1)
else:
    sys.exit(__doc__)

print(f"Leaving out {table[target].isna().sum()} rows without a target.")
table = table.dropna(subset=target)
X, X_test, y, y_test = train_test_split(table.drop(columns=target), table[target], random_state=0)
model = wf.EarthRegressor(max_terms=31).fit(X, y)
print(model.summary())
print(f"Test R²: {model.score(X_test, y_test):.3f}")
np.ravel(wf.plot.effects(model))[0].figure.savefig("earth_table.png", dpi=80)
