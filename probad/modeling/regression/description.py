"""What the descriptions of all regressions share: reading the data, and the coefficients."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Constant, Predictor, map_row_arrays
from probad.backends.design import IndexedBlock
from probad.data.checked_rows import Table
from probad.data.dataset import Data
from probad.data.design.design import Design
from probad.data.design.effects import EffectDesign
from probad.data.design.reading import (
    columns_among,
    find_column,
    has_column,
    read_variables,
    table_columns,
)
from probad.data.design.summaries import ColumnNames, NamedRows
from probad.data.labels import AxisLabels
from probad.data.signature import Signature
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.modeling.descriptions.base import Declarations, ModelDescription
from probad.modeling.descriptions.family import hold_defaults
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter
from probad.modeling.regression.effects import (
    covariate_sizes,
    declare_effects,
    decorrelating,
    typical_sd,
)
from probad.modeling.regression.fitted import FittedRegression, RegressionState, require_numbers
from probad.modeling.regression.rows import LinkedArgument, LinkedRow
from probad.modeling.regression.specification import (
    EffectNames,
    Specification,
    coefficients_of,
    with_bars,
)
from probad.modeling.regression.starts import centred
from probad.modeling.resolution import move_inside
from probad.modeling.resolved import ResolvedParameter
from probad.modeling.terms import FunctionSource, Term, TermRole
from probad.modeling.transforms.constraints import Correlation

ENTRY = "entry"  # the name of the times of entry among a row's arguments
_EFFECTS_NEED_MEMORY = "random effects need all the rows in memory"
_NO_ARGUMENTS = Signature(lambda: None)


@dataclass(eq=False)
class RegressionData:
    """The checked data of a regression.

    Attributes:
        declared: The model's own parameters, with numeric shapes and bounds.
        raw: The columns as they were read, which `fitted.data` names.
        checked: The arrays that the row function reads.
        responses: The names of the response or its ends, among those.
        parameters: The predictor or the column of each parameter that differs between rows.
        observed: Whatever a description keeps of the response alone.
    """

    fitted: FittedRegression
    declared: Declarations
    raw: Data
    checked: Data
    responses: list[str]
    parameters: dict[str, Argument]
    observed: Any = None

    def predictor(self, name: str) -> Predictor:
        """Return the part of a parameter's predictor that has its coefficients and offset."""
        whole = cast(Predictor, self.parameters[name])
        count = len(self.fitted.state.effects[name])
        return Predictor(whole.blocks[:-count], whole.offset) if count else whole

    def effect_blocks(self, name: str) -> list[tuple[EffectNames, IndexedBlock]]:
        """Return the rest of the predictor: the block of each group, with its names."""
        designs, whole = self.fitted.state.effects[name], cast(Predictor, self.parameters[name])
        blocks: Any = whole.blocks[len(whole.blocks) - len(designs) :]
        names = (EffectNames.of(name, each.group) for each in designs.values())
        return list(zip(names, blocks, strict=True))

    def range_of(self, name: str) -> tuple[float, float]:
        """Return the part of a parameter's declared range that its link, if any, can reach."""
        declared = self.declared[name]
        link = self.fitted.state.links.get(name, declared)
        return float(max(declared.lower, link.lower)), float(min(declared.upper, link.upper))


class RegressionDescription(ModelDescription[RegressionData]):
    """A model with the `declared` parameters, of which some follow formulas or columns."""

    _drops_intercept = False
    _own_columns: Collection[str] = ()  # those that the model reads, which a dot leaves out

    def __init__(self, name: str, declared: Declarations, specification: Specification) -> None:
        self.name, self._declared, self._specification = name, declared, specification
        self.parameter_names = specification.parameter_names(declared)

    def latent_names(self) -> list[str]:
        terms, groups = self._specification.terms, self._specification.groups
        effects = [EffectNames.of(name, each).effects for name in terms for each in groups(name)]
        return [name for name, p in self._declared.items() if p.latent] + effects

    def with_defaults(self, options: Options) -> Options:
        return hold_defaults(self.name, self._specification.numbers, options)

    def regression(self, data: RegressionData) -> FittedRegression:
        return data.fitted

    def responses(self, data: RegressionData) -> list[str]:
        return data.responses

    def extreme(self, data: RegressionData, limit: str) -> float:
        return data.raw.extreme(limit)

    def _read_raw(self, data: Any, options: Options, table: Table) -> tuple[Data, Declarations]:
        """Check the formulas' columns with the weights, and return the model's own parameters."""
        checked = Data(
            data,
            _NO_ARGUMENTS,
            [],
            options.weights,
            nan_policy=options.nan_policy,
            references=options.references({}),
            location=options.location,
            extra=table,
        )
        return checked, self._declared

    def _read(
        self,
        data: Any,
        options: Options,
        family: Family | VectorFamily | None,
        parsed: Table,
    ) -> RegressionData:
        """Read the data and fit the designs. The columns in `parsed` are read already."""
        specification, response = self._specification, self._specification.response
        taken = [each for each in (options.weights, options.cluster) if isinstance(each, str)]
        taken += self._own_columns
        sides = specification.right_sides([n for n in table_columns(data) if n not in taken])
        every_side, grouping = with_bars(sides.values()), specification.grouping_columns()
        if grouping:
            location = replace(options.location, needs_memory=_EFFECTS_NEED_MEMORY)
            options = replace(options, location=location)
        removed = (n for side in every_side for each in side.removed for n in each.names())
        for name in columns_among(removed, data):
            if not has_column(data, name):  # after a misspelling, the term would stay
                find_column(data, name)
        known = {**specification.columns}
        known |= {} if specification.entry is None else {ENTRY: specification.entry}
        for owner, name in known.items():
            find_column(data, name, owner)
        parts: list[Any] = [*(response.expressions if response else ()), *every_side]
        names = columns_among(itertools.chain(*(each.names() for each in parts)), data)
        factors = {name for side in every_side for name in side.factor_names()}
        names += known.values()
        only_groups = [name for name in grouping if name not in names]
        unread = [name for name in (*names, *only_groups) if name not in parsed]
        table = {**parsed, **read_variables(data, unread, options.location, factors, only_groups)}
        raw, declared = self._read_raw(data, options, table)
        rows = NamedRows(
            raw.rows, ColumnNames(raw.extra_levels, len(raw.rows.columns) - len(table))
        )
        require_numbers(rows, known.values())
        states = response.fit(rows) if response else {}
        designs = {
            name: Design.fit(sides[name], rows, self._drops_intercept)
            for name in self._declared
            if name in sides
        }
        effects = {
            name: {
                EffectNames.of(name, group).effects: EffectDesign.fit(group, rows)
                for group in sides[name].groups
            }
            for name in designs
        }
        formulas = family._definition.formulas if isinstance(family, Family) else None
        masses = (formulas.is_discrete, formulas.has_atom) if formulas else (False, False)
        links = specification.links(declared)
        state = RegressionState(specification, rows.names, designs, effects, links, states, *masses)
        return _with_row_columns(FittedRegression(state, rows, family), raw, declared)

    def _declarations(self, data: RegressionData, options: Options) -> Declarations:
        """Replace the parameters that have formulas by their coefficients and effects."""
        found, state = dict(data.declared), data.fitted.state
        for name, design in state.designs.items():
            labels = AxisLabels(tuple(design.labels()), f"{name}_term")
            found[coefficients_of(name)] = Parameter(shape=(design.size,), labels=(labels,))
            for each in state.effects[name].values():
                found |= declare_effects(EffectNames.of(name, each.group), each)
        found = {name: found[name] for name in self.parameter_names if name in found}
        if len(found) < len(self.parameter_names):  # a group with one term has no correlations
            options.require_known(found, self.name)
        return found

    def _marginal_layout(self, data: RegressionData, layout: Layout) -> Layout:
        """Return the model's own parameters, as if they were the same in every row."""
        parameters = []
        for name, declared in data.declared.items():
            if name in layout.parameters:
                parameters.append(layout.parameters[name])
                continue
            lower, upper = data.range_of(name)
            start: Any = np.nan if declared.start is None else declared.start
            value = np.array(move_inside(float(start), lower, upper))
            parameters.append(ResolvedParameter(name, value, False, lower, upper))
        return Layout(parameters)

    def _from_marginal(
        self,
        data: RegressionData,
        layout: Layout,
        marginal: Layout,
        options: Options,
        slopes: Mapping[str, Array] = {},
        deviations: Mapping[str, float] = {},
    ) -> Layout:
        """Return a start whose predictors are centred on the values of a marginal layout.

        `slopes` and `deviations` are estimates for some predictors' coefficients and effects.
        """
        found = {n: marginal.parameters.get(n, p) for n, p in layout.parameters.items()}
        for name, link in data.fitted.state.links.items():
            p = layout.parameters[coefficients_of(name)]
            if p.is_fixed:
                found[p.name] = in_theta(p)
            elif p.name not in options.start:
                value = centred(
                    data.predictor(name),
                    data.checked,
                    data.fitted.state.designs[name].constant_span(),
                    slopes.get(name, p.value),
                    float(link(marginal.parameters[name].value)),
                    is_log=link.name == "log" or name == "log_mu",
                )
                found[p.name] = replace(p, value=_within_bounds(value, p))
            if data.fitted.state.effects[name]:
                typical = float(marginal.parameters[name].value)
                sd = deviations.get(name) or typical_sd(link, typical, *data.range_of(name))
                found |= self._start_of_effects(data, name, layout, options, sd)
        return Layout(list(found.values()))

    def _start_of_effects(
        self, data: RegressionData, name: str, layout: Layout, options: Options, typical: float
    ) -> dict[str, ResolvedParameter]:
        """Return what changes so that each random term moves a predictor by a `typical` amount."""
        found = {}
        for names, block in data.effect_blocks(name):
            found[names.effects] = in_theta(layout.parameters[names.effects])
            if not ((sd := layout.parameters[names.sd]).is_fixed or names.sd in options.start):
                value = typical / covariate_sizes(block, data.checked)
                corr = layout.parameters.get(names.corr)
                is_given = {names.sd, names.corr} & {
                    *options.fixed,
                    *options.start,
                    *options.with_entries,
                }
                if corr and isinstance(corr.constraint, Correlation) and not is_given:
                    factors, matrix = decorrelating(block, data.checked, corr.constraint.sizes)
                    value, found[names.corr] = value * factors, replace(corr, value=matrix)
                found[names.sd] = replace(sd, value=_within_bounds(value, sd))
            if sd.value.size > 1 and not (held := layout.parameters[names.corr]).free_size():
                found[names.corr] = replace(held, is_fixed=True)
        return found

    def _row_term(
        self,
        data: RegressionData,
        layout: Layout,
        function: FunctionSource,
        arguments: Mapping[Any, Argument],
        inverses: Mapping[str, Any],
        checked: Collection[str] = (),
    ) -> Term:
        """Return the sum of a function with the links applied. Parameters are under their names.

        A row is impossible if one of the `checked` parameters leaves its declared range.
        """
        positions, effects = list(arguments), data.fitted.state.effects
        links, bounds = [], dict[Any, Argument]()
        for name in positions:
            if (inverse := inverses.get(name)) is not None:
                links.append(LinkedArgument(positions.index(name), inverse, name in checked))
                lower, upper = data.range_of(name)
                bounds |= {(name, "lower"): Constant(lower), (name, "upper"): Constant(upper)}
        owners = dict.fromkeys(key[0] if isinstance(key, tuple) else key for key in arguments)
        names = ([coefficients_of(n), *effects[n]] if n in effects else [n] for n in owners)
        spans = [range(0), *(layout.positions.get(n, range(0)) for n in itertools.chain(*names))]
        entries = np.concatenate([np.arange(each.start, each.stop) for each in spans])
        row = LinkedRow(function, tuple(links))
        return Term(TermRole.ROWS, row, {**arguments, **bounds}, entries, data.checked)


def in_theta(p: ResolvedParameter) -> ResolvedParameter:
    """Fix a fixed array's entries singly, since a predictor takes its coefficients from theta."""
    return replace(p, is_fixed=False, fixed_entries=p.is_constant()) if p.is_fixed else p


def _within_bounds(value: Array, p: ResolvedParameter) -> Array:
    lower, upper = (np.broadcast_to(end, value.shape) for end in (p.lower, p.upper))
    for k in np.flatnonzero(~((lower < value) & (value < upper))):
        value[k] = move_inside(value[k], lower[k], upper[k])
    return value


def _with_row_columns(
    fitted: FittedRegression, raw: Data, declared: Declarations
) -> RegressionData:
    """Compute the arrays that the row function reads, and give each a name."""
    state, response = fitted.state, fitted.state.specification.response
    first_row = state.names.variables([np.asarray(each[:1]) for each in raw.rows.columns])
    templates = state.parameters(first_row)
    responses = [] if response is None else response.argument_names([*declared, ENTRY])
    leading = responses + [ENTRY] * (state.specification.entry is not None)
    names = list(leading)
    for name, each in templates.items():
        names += _array_names(name, each, state) if name in state.designs else [name]
    checked = raw.with_columns(names, state.row_columns)
    arrays = iter(checked.rows.columns[len(checked.rows.columns) - len(names) + len(leading) :])
    parameters = map_row_arrays(list(templates.values()), lambda _: next(arrays))
    return RegressionData(
        fitted, declared, raw, checked, responses, dict(zip(templates, parameters, strict=True))
    )


def _array_names(parameter: str, predictor: Any, state: RegressionState) -> list[str]:
    """Name a predictor's arrays after the first coefficient or the group that each belongs to."""
    names, labels, start = [], state.designs[parameter].labels(), 0
    groups = iter(state.effects[parameter].values())
    for block in predictor.blocks:
        if start < len(labels):
            label = labels[start]
        else:
            each = next(groups)
            label = f"({' + '.join(each.term_labels())} | {each.group.text})"
        kinds = (" codes", "") if isinstance(block, IndexedBlock) else ("",)
        names += [f"{parameter} ~ {label}{kind}" for kind in kinds[: len(block.arrays)]]
        start += block.size
    return names + [f"{parameter} ~ offset"] * (predictor.offset is not None)
