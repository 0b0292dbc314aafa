"""Load a saved result."""

from typing import Any

from probad.inference.io.archive import FilePath, damaged, read_archive
from probad.inference.io.records import Record
from probad.inference.laplace.result import LaplaceResult
from probad.inference.mle.fit_result import FitResult
from probad.inference.sampling.posterior import Posterior

_KINDS: dict[str, Any] = {cls._KIND: cls for cls in (FitResult, LaplaceResult, Posterior)}


def load(path: FilePath) -> FitResult | LaplaceResult | Posterior:
    """Load a result from the file that its `save` method wrote. Nothing in it is run as code.

    The result has neither the model nor its data, so methods that need them raise an error. A
    file that is damaged, of another format or from a newer probad raises a `DataError`.
    """
    header, arrays = read_archive(path)
    try:
        return _KINDS[header["kind"]]._from_record(Record(header, arrays))
    except KeyError as error:
        raise damaged(path, f"{error} is missing or unknown") from None
    except (OverflowError, TypeError, ValueError) as error:
        raise damaged(path, str(error)) from None
