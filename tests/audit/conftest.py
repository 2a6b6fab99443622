import pytest
from scenarios import use_short_item_list


@pytest.fixture
def small_project(project):
    """A project whose study has 8 items."""
    use_short_item_list(project)
    return project
