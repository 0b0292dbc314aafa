import numpy as np
import pytest

from benchmarks import cuda_check, cuda_export


@pytest.mark.usefixtures("gpu")
def test_exported_kernels_pass_their_check_unless_the_answer_differs(tmp_path):
    cuda_export.export("weibull", tmp_path)
    case = dict(np.load(tmp_path / "weibull.npz"))
    assert cuda_check.Rows(case, "hessian", copies=3).error() < cuda_check.TOLERANCE
    case["hessian_sums"][-1] *= 1 + 1e-9
    assert cuda_check.Rows(case, "hessian", copies=3).error() > cuda_check.TOLERANCE
