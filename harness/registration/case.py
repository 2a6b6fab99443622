"""A case of a spec, and the `rollouts` handle from which its body builds the analysis."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harness.errors import VerdictsError
from harness.instruments.base import Analysis
from harness.registration.model import CURRENT_METHOD, Registration
from harness.schema.cells import REAL_DIRECTION
from harness.spec import CHAT, MAIN_STUDY, Rule, Study, Verdict

if TYPE_CHECKING:
    from harness.rollouts.log import Rollout

# Takes a study, a frame, one or more doses, a layer and a direction.
CellReader = Callable[[Study, str, float | Iterable[float], int | None, str], "list[Rollout]"]


@dataclass(frozen=True)
class Rollouts:
    """The `rollouts` fixture: a handle to a case's studies that holds no data. `rollouts[name]` selects one study."""

    studies: Mapping[str, Study]
    cell_reader: CellReader | None = None

    def __getitem__(self, name: str) -> "Rollouts":
        if name not in self.studies:
            raise VerdictsError(f"This case has no study {name!r}. It has {', '.join(map(repr, self.studies))}.")
        return Rollouts({name: self.studies[name]})

    def __iter__(self) -> Iterator[str]:
        return iter(self.studies)

    @property
    def name(self) -> str:
        """The name of the only study."""
        if not self.studies:
            raise VerdictsError("An instrument belongs in a @preregistered test. Other tests can call rollouts.read.")
        first_name = next(iter(self))
        if len(self.studies) > 1:
            raise VerdictsError(f"This case has several studies. Select one, as in rollouts[{first_name!r}].")
        return first_name

    @property
    def study(self) -> Study:
        return self.studies[self.name]

    def read(
        self,
        study: Study,
        *,
        frame: str = CHAT,
        dose: float | Iterable[float] = 0,
        layer: int | None = None,
        direction: str = REAL_DIRECTION,
    ) -> "list[Rollout]":
        """Return the rollouts of `study` in `frame`, at each `dose` of `direction`. The call is an exploration."""
        if self.cell_reader is None:
            raise VerdictsError(
                "A preregistered body may not read data. Return an instrument, such as coupling(rollouts)."
            )
        return self.cell_reader(study, frame, dose, layer, direction)


@dataclass(frozen=True)
class Case:
    """The arguments of `case`. `preregistered` fills in `spec_name`, `claim`, `rule` and `prior`."""

    name: str
    studies: Mapping[str, Study]
    live: tuple[str, ...]
    die: tuple[str, ...]
    known: str | None
    published: tuple[float, float, float] | None
    spec_name: str = ""
    claim: str = ""
    rule: Rule | None = None
    prior: str | None = None

    @property
    def id(self) -> str:
        return f"{self.spec_name}/{self.name}"

    @property
    def model_ids(self) -> tuple[str, ...]:
        return tuple(sorted({study.model.id for study in self.studies.values()}))

    def build_registration(self, body: Callable[..., Any]) -> Registration:
        """Call the spec's `body`, before any data exists, and register the analysis that it returns."""
        analysis = body(rollouts=Rollouts(self.studies))
        if not isinstance(analysis, Analysis):
            raise VerdictsError(f"The body of {self.id} must return an instrument, as in `return coupling(rollouts)`.")
        rule = (self.rule or Rule()).with_defaults(analysis.get_default_rule())
        return Registration(
            name=self.spec_name,
            case=self.name,
            claim=self.claim,
            live=_get_labels(self.live, rule),
            die=_get_labels(self.die, rule),
            rule=rule,
            known=self.known,
            prior=self.prior,
            published=self.published,
            analysis=analysis,
            studies=dict(self.studies),
            method=CURRENT_METHOD,
        )


def case(
    name: str,
    study: Study | Mapping[str, Study],
    *,
    live: Iterable[str],
    die: Iterable[str],
    known: str | None = None,
    published: tuple[float, float, float] | None = None,
) -> Case:
    """Declare one parametrized test, which is one registration.

    Args:
        study: One study, or several by name.
        live: The verdicts on which the test passes.
        die: The verdicts that refute the claim.
        known: Overrides `known` of the spec.
        published: A published estimate with its lower and upper limit.
    """
    __tracebackhide__ = True
    studies = dict(study) if isinstance(study, Mapping) else {MAIN_STUDY: study}
    if not studies or not all(isinstance(value, Study) for value in studies.values()):
        raise VerdictsError(f"case {name!r}: study must be a Study or a dict of them by name, got {study!r:.80}.")
    return Case(name, studies, _to_tuple(live), _to_tuple(die), known, published)


def _to_tuple(verdicts: Iterable[str]) -> tuple[str, ...]:
    return (verdicts,) if isinstance(verdicts, str) else tuple(verdicts)


def _get_labels(verdicts: Iterable[str], rule: Rule) -> tuple[str, ...]:
    return tuple(rule.get_label(verdict) if isinstance(verdict, Verdict) else verdict for verdict in verdicts)
