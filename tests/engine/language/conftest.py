import pytest


@pytest.fixture(autouse=True)
def _without_self_check(monkeypatch):
    """These tests have an independent answer, and the self-check would compile one more kernel."""
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")
