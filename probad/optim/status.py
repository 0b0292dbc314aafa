"""The ways in which a search can end. Optimisers, diagnosis and profiles all use these."""

import enum


class Status(enum.Enum):
    """How a search ended, or what keeps some of its variables from a strict optimum."""

    CONVERGED = enum.auto()  # the only status that guarantees a strict local optimum

    # Why an optimiser stopped short
    INFEASIBLE = enum.auto()  # no point satisfies the constraint
    BAD_START = enum.auto()  # the value or a derivative is not finite at the start
    FLAT = enum.auto()  # nothing is left to gain, yet there is no strict optimum here
    STALLED = enum.auto()  # the derivatives predict a gain that no step delivers
    STEP_LIMIT = enum.auto()

    # The causes that diagnosis can find for that
    UNBOUNDED = enum.auto()  # the value improves without limit
    NO_FINITE_MLE = enum.auto()  # it tends to its best as a variable goes to infinity
    AT_BOUND = enum.auto()  # the optimum is at a declared bound, or on a constraint's boundary
    SUPPORT_BOUNDARY = enum.auto()  # just beyond the optimum, the data are impossible
    NOT_IDENTIFIED = enum.auto()  # a line of points is equally good
    KINK = enum.auto()  # the point is an optimum, but has no usable curvature
    DOUBTFUL_DERIVATIVE = enum.auto()  # finite differences contradict a derivative
    ROUNDS_TO_ZERO = enum.auto()  # just beyond the point, a probability is lost to rounding
    EXTREME_UNITS = enum.auto()  # no float can hold a variance or a curvature at the point
    NOT_CONVERGED = enum.auto()  # no cause was found

    @property
    def code(self) -> str:
        """The public `Problem.code` under which a cause is reported."""
        if self in (Status.KINK, Status.ROUNDS_TO_ZERO, Status.EXTREME_UNITS):
            return Status.NOT_CONVERGED.code
        return Status.AT_BOUND.code if self is Status.SUPPORT_BOUNDARY else self.name.lower()
