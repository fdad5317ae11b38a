import pytest
from cli_support import Command


@pytest.fixture
def vrampool(sandbox):
    return Command(sandbox)
