"""Elementary functions, written so that loops over them vectorise and also run on a GPU."""

# The engine looks these primitives up by name, and no other module imports them.
from probad.special._elementary import hyperbolic, other_bases  # noqa: F401
