"""The refusal of a platform that probad cannot run on. It is the first module imported."""

import sys

if sys.platform in ("win32", "cygwin"):
    raise ImportError(
        "probad does not run on Windows itself, since its compiler Enzyme has no build for it. "
        "Install it under WSL2, the Windows Subsystem for Linux: run `wsl --install`, and then "
        "follow docs/installing.md in the Linux shell."
    )
