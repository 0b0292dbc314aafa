"""The interface between every kind of model and `binding.bind`."""

import abc
from collections.abc import Collection, Mapping
from typing import Any, Generic, TypeVar

from probad.data.dataset import Data
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter
from probad.modeling.regression.fitted import FittedRegression
from probad.modeling.terms import Term

Checked = TypeVar("Checked")  # a description's own form of checked data, such as one per part
Declarations = Mapping[str, Parameter]


class ModelDescription(abc.ABC, Generic[Checked]):
    """A model without its data. `bind` calls the methods in the order in which they appear."""

    name: str
    parameter_names: Collection[str]
    family: Family | VectorFamily | None = None

    def latent_names(self) -> list[str]:
        """Name the latent variables, which include a formula's random effects."""
        return []

    def with_defaults(self, options: Options) -> Options:
        """Return the options with the model's defaults added, or raise if they do not suit it."""
        return options

    @abc.abstractmethod
    def read(self, data: Any, options: Options) -> tuple[Checked, Declarations]:
        """Return the checked data, and the parameters in theta's order with numeric shapes."""

    def extreme(self, data: Checked, limit: str) -> float:
        """Return the number that a limit in the `bounds` option, such as "x.min", stands for."""
        if not isinstance(data, Data):
            raise ValueError(f"{self.name} cannot take the bound {limit!r}. Give the number.")
        return data.extreme(limit)

    def starts(self, data: Checked, layout: Layout, options: Options) -> list[Layout]:
        """Return a layout for each starting point, beginning with the main one.

        It need not heed what the options say of single entries, which `bind` then restores.
        """
        return [layout]

    def responses(self, data: Checked) -> Collection[str]:
        """Name the columns among the row term's `data.arguments` that the model is a density of.

        Fits are compared only if these have the same values. With none, the response is unknown.
        """
        return ()

    def regression(self, data: Checked) -> FittedRegression | None:
        """Return the designs and rows of a regression, from which its predictions are made."""
        return None

    def has_many_peaks(self, layout: Layout, options: Options) -> bool | None:
        """Tell whether the model's form suggests several peaks. None if that is unknown."""
        return None

    @abc.abstractmethod
    def terms(self, data: Checked, layout: Layout) -> list[Term]:
        """Return the terms that add up to the log-likelihood."""
