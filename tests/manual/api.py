"""Generate docs/api.md from the signatures and docstrings of the public names."""

import inspect
import re
import textwrap

import probad as pb
from probad import distributions, interop, special
from tests.manual.pages import DOCS, read

_HEADER = """# API reference

Every public name, with its real signature. `help(name)` has the types and the full description.
Modules that are not listed here are private.

<!-- Written by `python -m tests.manual`. To change a description, change its docstring. -->"""

# For each package that defines public names: a title, and the pages that explain them.
_SECTIONS = {
    "inference": (
        "Inference",
        "fitting",
        "uncertainty",
        "comparing",
        "laplace",
        "sampling",
        "results",
    ),
    "modeling": ("Models and data", "models", "regression", "data", "unconstrained"),
    "autodiff": ("Derivatives", "derivatives", "solvers"),
    "solvers": ("Solvers", "solvers"),
    "errors": ("Errors", "diagnostics", "language"),
}
_PUBLIC_CONSTRUCTORS = {"Censored"}


def reference():
    parts = [_HEADER]
    members = {name: getattr(pb, name) for name in pb.__all__}
    by_package = {package: [] for package in _SECTIONS}
    for name, member in sorted(members.items(), key=lambda item: inspect.isclass(item[1])):
        if not inspect.ismodule(member):
            package = member.__module__.split(".")[1]
            by_package["modeling" if package == "data" else package] += _entry(name, member)
    for package, (title, *pages) in _SECTIONS.items():
        parts += [f"## {title}", _see(pages), *by_package[package]]
    parts += ["## probad.distributions", _see(["distributions"]), *_distributions()]
    parts += ["## probad.special", _see(["special"]), _table(special, special.__all__)]
    parts += ["## probad.interop", _see(["adapters"]), _table(interop, interop.__all__)]
    return "\n\n".join(parts) + "\n"


def _entry(name, member):
    yield f"### {name}"
    if inspect.isfunction(member) or name in _PUBLIC_CONSTRUCTORS:
        yield _wrapped(_call(name, member))
    elif issubclass(member, Exception):
        yield f"Derives from {' and '.join(f'`{base.__name__}`' for base in member.__bases__)}."
    yield _wrapped(_summary(member))
    if name == "vectorize":
        yield _methods(type(pb.vectorize(lambda x: x)))
    elif inspect.isclass(member) and not issubclass(member, Exception):
        attributes = inspect.getdoc(member).partition("\nAttributes:")[2]
        if names := ", ".join(re.findall(r"^    (\w[\w, ]*):", attributes, re.MULTILINE)):
            yield _wrapped("Attributes: " + re.sub(r"(\w+)", r"`\1`", names) + ".")
        if table := _methods(member):
            yield table


def _methods(cls):
    members = {
        name: member
        for name, member in inspect.getmembers(cls)
        if not name.startswith("_") and (callable(member) or hasattr(member, "__get__"))
    }
    return members and _table(cls, members, "Member")


def _distributions():
    wrappers, families = [], []
    for name in distributions.__all__:
        member = getattr(distributions, name)
        if inspect.isfunction(member):
            wrappers += _entry(name, member)
        else:
            families.append("`" + repr(member).removeprefix("<family ").removesuffix(">") + "`")
    yield "### Families"
    yield "\n".join(f"- {family}" for family in families)
    yield _wrapped(
        "Calling a family freezes it, and its methods then take no parameters. A discrete family "
        "has `logpmf` and `pmf` for `logpdf` and `pdf`. These are the methods of `gamma`:"
    )
    methods = distributions.gamma._methods
    yield "\n".join(f"- {_call(name, method)}" for name, method in methods.items() if method._at)
    yield _methods(type(distributions.gamma))
    yield from wrappers


def _table(owner, names, kind="Function"):
    rows = [
        f"| {_call(name, getattr(owner, name))} | {_summary(getattr(owner, name))} |"
        for name in names
    ]
    return "\n".join([f"| {kind} | Meaning |", "|---|---|", *rows])


def _call(name, member):
    if not callable(member):
        return f"`{name}`"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return f"`{name}{inspect.Signature(parameters)}`".replace("'", '"')


def _summary(member):
    """Return the first paragraph of the docstring, which every public name must have."""
    text = " ".join(inspect.getdoc(member).partition("\n\n")[0].split())
    outside_code = r"[*|](?=[^`]*(`[^`]*`[^`]*)*$)"
    return re.sub(outside_code, r"\\\g<0>", text)


def _see(pages):
    titles = {name: read(DOCS / f"{name}.md").splitlines()[0].lstrip("# ") for name in pages}
    return "See " + ", ".join(f"[{title}]({name}.md)" for name, title in titles.items()) + "."


def _wrapped(text):
    return textwrap.fill(text, 100, break_on_hyphens=False)
