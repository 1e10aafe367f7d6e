"""Fixtures for the Theil–Sen tests."""

import pytest


@pytest.fixture(params=["local", "cluster"])
def place(request):
    """Runs a test once on threads and once on a cluster."""
    if request.param == "cluster":
        request.getfixturevalue("cluster")
