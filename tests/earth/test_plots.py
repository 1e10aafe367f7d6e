"""What Earth's pictures show."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from earth_oracles import mixed_table

from windfirm import EarthClassifier, EarthRegressor
from windfirm.plot.earth import basis_graph, effects, pair_effect, pruning_curve

TABLE, TARGET = mixed_table(400)
TABLE = TABLE.rename(columns={"size": r"$\size$"})


@pytest.fixture(autouse=True)
def _drawn_and_closed():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return EarthRegressor(max_degree=2, cv=3).fit(TABLE, TARGET)


def test_an_effect_is_the_prediction():
    x = np.repeat(np.arange(11.0), 20)
    drawn = effects(EarthRegressor().fit(x[:, None], abs(x - 5))).lines[0]
    np.testing.assert_allclose(drawn.get_ydata(), abs(drawn.get_xdata() - 5), atol=1e-9)


def test_effects_label_every_kind_of_column(model):
    panels = {ax.get_xlabel(): ax for ax in effects(model, ax=plt.subplots()[1])}
    assert set(panels) == {r"\$\size\$", "age", "colour", "when"}
    labels = [label.get_text() for label in panels["colour"].get_xticklabels()]
    assert labels == ["None", "blue", "green", "red", "(missing)"]
    with pytest.raises(ValueError, match="4 features need as many axes"):
        effects(model, ax=plt.subplots(2)[1])


def test_effects_of_a_classifier_have_a_curve_for_each_class():
    first = effects(EarthClassifier().fit(TABLE, np.digitize(TARGET, [2, 4])))[0]
    assert (len(first.lines), first.get_ylabel()) == (3, "log-odds")


def test_pair_effect_defaults_to_the_interaction(model):
    ax = pair_effect(model)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$\size\$", "colour")
    assert pair_effect(model, ["when", "age"]).get_xlabel() == "when"
    with pytest.raises(ValueError, match="output must be"):
        pair_effect(model, output=1)


def test_pruning_curve_and_graph_show_the_kept_terms(model):
    lines = pruning_curve(model).lines
    assert lines[0].get_ydata()[len(model.basis_) - 1] == pytest.approx(model.rsq_)
    assert lines[-1].get_xdata()[0] == len(model.basis_)
    assert sum(text.get_color() == "black" for text in basis_graph(model).texts) == len(
        model.basis_
    )


def test_a_constant_model_is_drawn_or_explained():
    constant = EarthRegressor().fit(TABLE, np.ones(400))
    assert "constant" in effects(constant).get_title()
    assert len(basis_graph(constant).texts) == len(pruning_curve(constant).lines) == 1
    with pytest.raises(ValueError, match="does not use 'age'"):
        effects(constant, "age")
    with pytest.raises(ValueError, match="needs two features"):
        pair_effect(constant)


def test_a_category_is_held_at_its_commonest_level():
    site = np.repeat(["a", "b", "c"], [140, 60, 100])
    x = np.random.default_rng(0).uniform(size=300)
    model = EarthRegressor().fit(pd.DataFrame({"x": x, "site": site}), x + 5 * (site == "a"))
    held, predicted = effects(model, "x").lines[0].get_data()
    np.testing.assert_allclose(predicted, held + 5, atol=1e-6)
