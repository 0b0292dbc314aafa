"""A distribution whose arguments are names of a model's parameters, as in `norm(0, "tau")`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from probad.distributions._core.parameters import as_floats


@dataclass(frozen=True, repr=False, eq=False)
class FrozenByName:
    """A family with a name, a number, an array or None for each parameter. It has no methods."""

    family: Any
    params: Mapping[str, Any]

    @classmethod
    def of(cls, family: Any, given: Mapping[str, Any]) -> Any:
        """Return one for the arguments of a call, or None if none of them is a name."""
        if not any(map(_is_name, given.values())):
            return None
        params = {
            key: value if value is None or _is_name(value) else as_floats(key, value).copy()[()]
            for key, value in given.items()
        }
        return cls(family, params)

    def __repr__(self) -> str:
        settings = (
            f"{key}={value!r}" if isinstance(value, str) else f"{key}={value.tolist()}"
            for key, value in self.params.items()
            if value is not None
        )
        return f"{self.family.name}({', '.join(settings)})"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name in ("family", "params"):  # also while it is unpickled
            raise AttributeError(name)
        raise AttributeError(
            f"{self} has a name in place of a number, so it has no {name}. Such a distribution is "
            "only for probad.latent."
        )


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and value.isidentifier()
