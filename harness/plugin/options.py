"""The plugin's command-line options. None of them is sealed."""

from pathlib import Path

import pytest


def add_options(parser: pytest.Parser) -> None:
    add_option = parser.getgroup("verdicts", "preregistered steering experiments").addoption
    add_option("--verdicts", action="store_true", help="run or resume the specs' rollouts, and give their verdicts")
    add_option(
        "--explore",
        action="store_true",
        help="with --verdicts, also run unsealed or edited specs, as a recorded exploration",
    )
    add_option("--verdicts-json", metavar="FILE", help="write the results as JSON")
    add_option("--verdicts-html", metavar="FILE", help="write the report as one page")
    add_option("--verdicts-transcripts", action="store_true", help="put prompts and model output in that page")
    add_option("--verdicts-device", metavar="DEVICE", help="cuda, cuda:N, mps or cpu (default: the fastest available)")
    add_option("--verdicts-batch", metavar="ROWS", type=int, help="the maximum number of rollouts in progress at once")
    add_option("--verdicts-reference", action="store_true", help="use the plain reference engine")
    add_option("--verdicts-ray", metavar="ADDRESS", help="spread each study's requests over this Ray cluster")
    add_option("--verdicts-timeout", metavar="SECONDS", type=float, help="the timeout of one tool call (default: 300)")
    add_option(
        "--verdicts-judge-concurrency",
        metavar="N",
        type=int,
        help="the requests to a judge's endpoint at once (default: 8)",
    )


def validate_options(config: pytest.Config) -> None:
    options = config.option
    if options.explore and not options.verdicts:
        raise pytest.UsageError("--explore runs models, so it needs --verdicts too.")
    if options.verdicts_batch is not None and options.verdicts_batch < 1:
        raise pytest.UsageError(f"--verdicts-batch must be at least 1, got {options.verdicts_batch}.")
    if (concurrency := options.verdicts_judge_concurrency) is not None and concurrency < 1:
        raise pytest.UsageError(f"--verdicts-judge-concurrency must be at least 1, got {concurrency}.")
    if options.verdicts_timeout is not None and not 0 < options.verdicts_timeout < 1e8:
        raise pytest.UsageError(
            f"--verdicts-timeout must be a positive number of seconds, got {options.verdicts_timeout:g}."
        )
    if options.verdicts_ray and config.getoption("numprocesses", None):
        raise pytest.UsageError("--verdicts-ray gives each study the whole cluster, so it cannot be combined with -n.")
    for suffix, file in (("json", options.verdicts_json), ("html", options.verdicts_html)):
        if file in config.invocation_params.args and _has_changed_rootdir(config, Path(file).resolve()):
            raise pytest.UsageError(
                f"pytest took {file} for a test, and so {config.rootpath} for the project. "
                f"Write --verdicts-{suffix}={file}, with the equals sign."
            )


def _has_changed_rootdir(config: pytest.Config, file: Path) -> bool:
    """Return whether `file` determined pytest's rootdir, which is derived from every argument that is an existing path
    before plugin options are parsed."""
    root = config.rootpath.resolve()
    is_test_root = config.inipath and any(Path(test).resolve().is_relative_to(root) for test in config.args)
    return file.exists() and file.is_relative_to(root) and root != Path.cwd() and not is_test_root
