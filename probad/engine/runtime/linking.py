"""The symbols that a kernel needs beyond the runtime's, which are bound as it is loaded."""

import importlib
from collections.abc import Iterable
from typing import Protocol

import llvmlite.binding as llvm

Symbols = tuple[tuple[str, str], ...]  # each with the module that registers it


class External(Protocol):
    def address(self) -> int: ...


_registry: dict[str, tuple[str, External]] = {}


def register(symbol: str, module: str, external: External) -> None:
    _registry[symbol] = module, external


def symbols_in(text: str) -> Symbols:
    """List the registered symbols that some IR declares."""
    return tuple(
        (symbol, module)
        for symbol, (module, _) in list(_registry.items())
        if f"@{symbol}(" in text or f"@{symbol} =" in text
    )


def bind(symbols: Iterable[tuple[str, str]]) -> None:
    for symbol, module in symbols:
        importlib.import_module(module)
        llvm.add_symbol(symbol, _registry[symbol][1].address())
