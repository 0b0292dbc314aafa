"""The machinery that turns the formulas of a family into its public methods.

The names here are those that a family's file commonly needs.
"""

# ruff: noqa: F401
from probad.distributions._core.define import continuous, discrete, general_continuous
from probad.distributions._core.formulas import where
from probad.distributions._core.gufunc import GUFunc
from probad.distributions._core.parameters import FamilyParameter
from probad.distributions._core.random import Shape, open_uniform
from probad.distributions._core.sample import Floats, Params, Sample
from probad.distributions._core.vector_family import VectorFamily
