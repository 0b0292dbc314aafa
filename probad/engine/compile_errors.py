"""Translation of each failure in the engine into a `CompileError` at a line of the user's code."""

import bisect
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from numba import NumbaError, UnsupportedBytecodeError

from probad.engine.codegen.program import Program
from probad.engine.frontend.typing_errors import SUPPORTED, explanation_in, reason_in
from probad.engine.frontend.unsupported import RANDOM_NUMBERS
from probad.engine.source import Line, UnsupportedError, is_user_file
from probad.engine.type_names import in_plain_words
from probad.engine.worker import ToolchainFailure, UnknownSymbols, time_limit, worker

# A construct and a remedy for each pattern in Numba's report.
_KNOWN_REPORTS = {
    r"opcode \((?:STORE|DELETE)_GLOBAL": ("an assignment to a global", "Return the value instead."),
    r"opcode \(LOAD_BUILD_CLASS": ("a class", "Use a named tuple or a dict, and plain functions."),
    r"opcode \((?:CHECK_EXC_MATCH|PUSH_EXC_INFO|RERAISE)|Exception matching|[Ee]xception object": (
        "try and except",
        "Test for the condition with `if` instead.",
    ),
    r"opcode \(SET_": ("a set", "Use a tuple or a list."),
    r"opcode \(MATCH_": ("this pattern of a match statement", "Use if and elif."),
    r"opcode|bytecode": ("the syntax on this line", "Write it as several simpler statements."),
}

# A construct and a remedy for each prefix of an external symbol that Numba's code calls.
_KNOWN_SYMBOLS = {
    ("numba_get_np_random", "numba_get_py_random", "numba_rnd", "numba_get_internal_random"): (
        RANDOM_NUMBERS
    ),
    ("PySys_", "PyObject_Print"): ("print()", "Call the plain Python function to see its values."),
    ("numba_dict", "numba_list", "numba_set"): (
        "a typed dict or a typed list",
        "Use a plain list, a dict with constant keys, or an array.",
    ),
    ("numba_ez_", "numba_raw_", "numba_xx", "numba_xgesv"): (
        "this call to LAPACK",
        "Use cholesky, solve, inv, det or slogdet, or write it out as loops.",
    ),
    ("probad.no_gpu.",): (
        "this function for a GPU",
        'It needs a routine of the C library that a GPU lacks. Use device="cpu".',
    ),
    ("llvm.",): (
        "an LLVM intrinsic that Enzyme may not differentiate correctly",
        "Unless the function calls one itself, this is a fault in probad. Please report it.",
    ),
    ("numba_gil_", "Py", "python_object"): (
        "code that needs the Python interpreter",
        "Compute that part beforehand and pass it in as data.",
    ),
}


@contextlib.contextmanager
def for_numba_errors() -> Iterator[None]:
    """Convert Numba's errors in compiling a function to `UnsupportedError`."""
    try:
        yield
    except UnsupportedError as error:
        error.construct = in_plain_words(error.construct)
        raise
    except (NumbaError, UnsupportedBytecodeError, NotImplementedError) as error:
        report = re.sub(r"\x1b\[\d+m", "", str(error))
        raise explanation_in(report) or _for_report(report) from error


def _for_report(report: str) -> UnsupportedError:
    """Explain a failure that is not in the types of the user's own code."""
    places = re.findall(r"Raised from (.*) \((\d+)\)", report)
    places += re.findall(r'File "([^"]+)", line (\d+)', report)
    lines = [Line(_full_path(name), int(number)) for name, number in places]
    line = next((line for line in lines if is_user_file(line.filename)), None)
    for pattern, (construct, remedy) in _KNOWN_REPORTS.items():
        if re.search(pattern, report):
            return UnsupportedError(construct, remedy, line)
    return UnsupportedError("this line", f"{reason_in(report)}\n{SUPPORTED}".strip(), line)


def _full_path(name: str) -> str:
    """Make a path absolute, since Numba prints it relative to the working directory."""
    return os.path.abspath(name) if os.path.exists(name) else name


def for_unknown_symbols(unknown: Sequence[str], program: Program) -> UnsupportedError:
    for symbol in unknown:
        if symbol.startswith("probad.missing."):
            _, _, name, argument = symbol.split(".")
            remedy = "It has no derivative rule of the order that is needed here."
            return UnsupportedError(f"a derivative of {name} in its argument {argument}", remedy)
    for prefixes, (construct, remedy) in _KNOWN_SYMBOLS.items():
        for symbol in unknown:
            if symbol.startswith(prefixes):
                return UnsupportedError(construct, remedy, _line_calling(symbol, program))
    return UnsupportedError(
        f"a call to the external function {unknown[0]}",
        f"There is no code behind it to differentiate. {SUPPORTED}",
        _line_calling(unknown[0], program),
    )


def for_enzyme_failure(
    failure: ToolchainFailure, program: Program, request: tuple[Any, ...]
) -> UnsupportedError:
    """Find the call that Enzyme fails on by bisection, hiding some of the calls from it."""
    libraries = program.library.closure()
    defined = {symbol for library in libraries for symbol in library.defined}
    # Callees come first, so the innermost failing call is the one found.
    calls = {s: line for lib in libraries for s, line in lib.call_lines.items() if s in defined}
    candidates = list(calls)

    def succeeds_without(count: int) -> bool:
        try:
            worker.request("differentiate", *request, candidates[:count], seconds=time_limit() / 8)
        except (ToolchainFailure, UnknownSymbols):
            return False
        return True

    remedy = f"Enzyme's report: {_summary(failure)}\nTry writing it as plain loops. {SUPPORTED}"
    if not candidates or not succeeds_without(len(candidates)):
        return UnsupportedError("the derivative of this function", remedy)
    count = bisect.bisect_left(range(len(candidates)), True, lo=1, key=succeeds_without)
    line = calls[candidates[count - 1]]
    return UnsupportedError("the derivative of the call on this line", remedy, line)


def for_llvm_failure(failure: ToolchainFailure) -> UnsupportedError:
    remedy = f"LLVM's report: {_summary(failure)}\nThis is a fault in probad. Please report it."
    return UnsupportedError("this function", remedy)


def _summary(failure: ToolchainFailure) -> str:
    """Summarise a report that may hold pages of IR."""
    report = str(failure).strip()
    first = report.splitlines()[0] if report.startswith("it ") else ""
    patterns = (r"Enzyme: (\w[^\n%@{]*)", r"^(cannot [^\n%@{]*)", r"(?:ERROR|Error): ([^\n%@{]*)")
    found = [text.strip() for pattern in patterns for text in re.findall(pattern, report, re.M)]
    return "; ".join(filter(None, [first, *found[:1]]))[:300] or "it found no derivative"


def _line_calling(symbol: str, program: Program) -> Line | None:
    """Find the innermost line of the user's code from which a symbol is reached."""
    reaching = {symbol}
    for library in program.library.closure():
        if library.declared & reaching:
            for called, line in library.call_lines.items():
                if called in reaching:
                    return line
            reaching |= library.defined
    return None
