"""Import the optional dependencies that only some methods need."""

import importlib
from types import ModuleType


def import_optional(package: str, purpose: str) -> ModuleType:
    """Import a top-level package. If it is not installed, the error says what needs it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        message = f"{purpose} needs {package}, which is not installed: pip install {package}"
        raise ModuleNotFoundError(message, name=package) from None


def require_matplotlib() -> None:
    """Raise if matplotlib is missing. A plot calls this before any slow computation."""
    import_optional("matplotlib", "Plotting")
