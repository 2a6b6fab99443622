"""The pytest plugin. Every pytest run loads this module, so the rest is imported only when a spec is collected."""

from typing import TYPE_CHECKING

import pytest

from harness.plugin.junit import JUnitRedactionPlugin
from harness.plugin.options import add_options, validate_options
from harness.plugin.terminal_summary import TerminalSummaryPlugin
from harness.plugin.xdist import WorkerIndexAllocator

if TYPE_CHECKING:
    from harness.plugin.runner import RunnerPlugin
    from harness.registration.case import Rollouts

MARKER = "preregistered"
RUNNER_PLUGIN_NAME = "verdicts-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Make `-n` respect the groups that keep a model on one worker. A user's --dist comes later and overrides this."""
    if early_config.known_args_namespace.verdicts and early_config.pluginmanager.hasplugin("xdist"):
        args.insert(0, "--dist=loadgroup")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: a spec; set by the decorator of the same name")
    config.addinivalue_line("markers", "xdist_group(name): keeps tests on one worker under --dist loadgroup")
    validate_options(config)
    if config.getoption("xmlpath", None):
        config.pluginmanager.register(JUnitRedactionPlugin(config))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(TerminalSummaryPlugin(config))
        config.pluginmanager.register(WorkerIndexAllocator())


def pytest_itemcollected(item: pytest.Item) -> None:
    if item.get_closest_marker(MARKER):
        _ensure_runner_plugin(item.config)


@pytest.fixture
def rollouts(request: pytest.FixtureRequest) -> "Rollouts":
    """Return a handle to steered rollouts. A spec passes it to an instrument; another test can call its `read`."""
    return _ensure_runner_plugin(request.config).create_rollouts_handle(request)


def _ensure_runner_plugin(config: pytest.Config) -> "RunnerPlugin":
    from harness.plugin.runner import RunnerPlugin

    plugin: RunnerPlugin | None = config.pluginmanager.get_plugin(RUNNER_PLUGIN_NAME)
    if plugin is None:
        plugin = RunnerPlugin(config)
        config.pluginmanager.register(plugin, RUNNER_PLUGIN_NAME)
    return plugin
