"""Packages that only some methods need."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    package = module.partition(".")[0]
    try:
        importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(
            f"{purpose} needs {package}, which is not installed. "
            f"Install it, or probad with the extra that brings it: probad[{extra}].",
            name=package,
        ) from None
    return importlib.import_module(module)
