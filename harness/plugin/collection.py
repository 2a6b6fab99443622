"""From collected tests to resolved registrations, for pytest runs and for the CLI."""

import io
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from harness.errors import VerdictsError
from harness.ledger.resolve import ResolvedInputs, resolve_registration
from harness.plugin import MARKER
from harness.registration.case import Case
from harness.registration.model import Registration


def get_case(item: pytest.Item) -> Case | None:
    """Return the case that `item` tests, or None if it is not a spec."""
    callspec = getattr(item, "callspec", None)
    if callspec and item.get_closest_marker(MARKER) and isinstance(case := callspec.params.get("rollouts"), Case):
        return case
    return None


def sort_by_model(items: Sequence[pytest.Item]) -> list[pytest.Item]:
    """Group the specs in `items` by model, so that each model is loaded once. Other tests keep their positions.

    Specs with several models come last, when the cells that they share with other specs are already logged.
    """
    items_by_models: dict[tuple[str, ...], list[pytest.Item]] = {}
    for item in items:
        if case := get_case(item):
            items_by_models.setdefault(case.model_ids, []).append(item)
    sorted_specs = (item for model_ids in sorted(items_by_models, key=len) for item in items_by_models[model_ids])
    return [next(sorted_specs) if get_case(item) else item for item in items]


class SpecIndex:
    """Counts the ids of all collected specs, selected or not, to detect duplicates."""

    def __init__(self) -> None:
        self._id_counts: Counter[str] = Counter()

    def add_item(self, item: pytest.Item) -> None:
        if case := get_case(item):
            self._id_counts[case.id.casefold()] += 1  # some file systems ignore case

    def resolve_registration(self, item: pytest.Function, case: Case, inputs: ResolvedInputs) -> Registration:
        """Return the registration of `item`, and add its texts, code and vectors to `inputs`."""
        if self._id_counts[case.id.casefold()] > 1:
            raise VerdictsError(f"Two tests are both registered as {case.id}. Rename one spec or case.")
        return resolve_registration(case.build_registration(item.obj), item.path.parent, inputs)


class SpecCollector(SpecIndex):
    """A pytest plugin that keeps the project's `root` and the `selected` specs."""

    root: Path
    selected: Sequence[tuple[pytest.Function, Case]] = ()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.add_item(item)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.root = session.config.rootpath
        functions = (item for item in session.items if isinstance(item, pytest.Function))
        self.selected = [(item, case) for item in functions if (case := get_case(item))]


def collect_specs(paths: Sequence[str], keyword: str | None) -> SpecCollector:
    """Collect the specs that `pytest PATHS -k KEYWORD` would run."""
    collector = SpecCollector()
    with redirect_stdout(io.StringIO()) as output:
        exit_code = pytest.main(["--collect-only", "-qq", "--tb=short", "-k", keyword or "", *paths], [collector])
    if exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise VerdictsError(f"pytest could not collect the specs.\n{output.getvalue().strip()}")
    if not collector.selected:
        raise VerdictsError(
            "No @preregistered spec was selected. Check the paths and -k, or testpaths in pyproject.toml."
        )
    return collector
