import pytest
from xla_support import Commands


@pytest.fixture
def xla(scenes):
    return Commands(scenes)
