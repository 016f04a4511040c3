import pytest

from tests.recipes.command_server import start_command_server


@pytest.fixture(scope="session")
def g2tk_executable():
    with start_command_server() as executable:
        yield executable
