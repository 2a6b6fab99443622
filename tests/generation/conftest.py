import pytest
import tiny_models
from studies import TINY_STUDY


@pytest.fixture
def tiny_study(project):
    """A study of a tiny model that is saved in `project`."""
    tiny_models.save_model(project.root / "tiny")
    return TINY_STUDY
