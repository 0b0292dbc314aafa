"""The names of the entries of labelled arrays."""

import numpy as np
import pytest

from probad.data.labels import AxisLabels
from probad.modeling.layout import Layout
from probad.modeling.resolved import ResolvedParameter

AWKWARD = ["Intercept", "C(g)[T.b]:x", "bs(x, df=4)[1]", "a,b", "a", "b", "b,a", "it's", '"q"']
AWKWARD += ["$x$", "", " a", "1", "-2", 12, 0.5, True, "two\nlines", "back\\slash", "]", "'a'", "é"]


def layout_of(*axes, is_index=True):
    labels = tuple(AxisLabels.of(each, is_index=is_index) for each in axes)
    value = np.zeros([len(each) for each in axes])
    return Layout([ResolvedParameter("a", value, False, -np.inf, np.inf, labels=labels)])


@pytest.mark.parametrize("ndim", [1, 2])
def test_every_name_finds_its_own_entry(ndim):
    layout = layout_of(*[AWKWARD] * ndim)
    names = layout.entry_names()
    assert layout.chosen_entries(names) == list(range(len(AWKWARD) ** ndim))


def test_labels_are_quoted_only_where_they_must_be():
    names = layout_of(["north", "bs(x, df=4)[1]", 12, " "]).entry_names()
    assert names == ["a[north]", "a[bs(x, df=4)[1]]", "a['12']", "a[' ']"]
    assert layout_of(["p,q"], ["r"]).entry_names() == ["a['p,q',r]"]


def test_an_entry_is_found_by_position_or_label():
    layout = layout_of([2, 1, 0], ["x", "y, z"])
    keys = ["a[0,0]", "a [0, x]", "a['0', 1]", 'a[1, "x"]', "a['1', y, z]"]
    assert layout.chosen_entries(keys) == [0, 0, 5, 2, 3]


@pytest.mark.parametrize(
    ("key", "hint"),
    [("a[12]", r"is a position.*a\['12'\]"), ("a[nort]", r"mean 'a\[north\]'"), ("a[0,0]", "")],
)
def test_an_unknown_entry_is_refused(key, hint):
    with pytest.raises(ValueError, match=f"not among the fitted parameters.*{hint}"):
        layout_of([12, "north"]).chosen_entries(key)


def test_labels_that_index_nothing_are_displayed_and_accepted():
    layout = layout_of(["age", "dose"], is_index=False)
    assert (layout.names_of([1]), layout.listed([1])) == (("a[1]",), "a[dose]")
    assert layout.chosen_entries(["a[dose]", "a[0]"]) == [1, 0]


def test_labels_with_the_same_text_are_refused():
    with pytest.raises(ValueError, match="Two labels of g are both written as '1'"):
        AxisLabels.of([1, "1"], "g")
