import pytest
from xla_support import Commands


@pytest.fixture
def xla(scenarios):
    return Commands(scenarios)
