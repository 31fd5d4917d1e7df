import pytest


def _holds(opened, stored):
    if isinstance(stored, dict):
        return all(key in opened and _holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(_holds, opened, stored))
    return opened == stored


@pytest.fixture
def holds():
    """Whether every stored value is in what was opened. A later release may add keys."""
    return _holds
