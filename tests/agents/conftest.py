import pytest
from judge_server import JudgeServer


@pytest.fixture
def judge_server():
    with JudgeServer() as server:
        yield server
