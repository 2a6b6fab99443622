"""Render the report as one self-contained HTML page."""

import gzip
import hashlib
import json
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import jinja2

from harness.ledger.git import GitError, run_git
from harness.report import wording
from harness.report.html.glossary import GLOSSARY
from harness.report.html.viewer_data import VIEWER_FLAGS, build_viewer_data
from harness.report.html.views import ResultView, build_forest_chart, group_open_findings
from harness.report.model import RegistrationReport
from harness.report.terminal import verdicts
from harness.report.terminal.disclosures import format_acknowledgement
from harness.report.terminal.text import format_estimate, shorten_digest
from harness.schema.audit import AuditReport

TEMPLATE_DIRECTORY = Path(__file__).parent
SCRIPT_NAMES = ("viewer.js", "page.js")
MAX_EXPANDED_RESULT_COUNT = 3  # a page with more results shows only the heading and the sentence of each


def render_page(
    reports: Sequence[RegistrationReport], audit: AuditReport | None, include_transcripts: bool, root: Path
) -> bytes:
    """Render `page.html`. Its content security policy allows no network request and no script except `SCRIPT_NAMES`.

    Args:
        audit: The audit of `reports`, or None if none of them is sealed.
        include_transcripts: Whether transcripts were requested. This selects the notice where there are none.
        root: The project's directory, whose name and commit the page shows.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format_estimate": format_estimate, "add_frame_names": wording.add_frame_names}
    environment.globals |= {
        "glossary": GLOSSARY,
        "viewer_flags": VIEWER_FLAGS,
        "verdicts": verdicts,
        "wording": wording,
        "format_acknowledgement": format_acknowledgement,
        "encode_viewer_data": _encode_viewer_data,
    }
    script = "".join((TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8") for name in SCRIPT_NAMES)
    views = [ResultView(report) for report in sorted(reports, key=lambda report: report.id)]
    results = [view for view in views if view.measurement]
    html = environment.get_template("page.html").render(
        project_name=root.resolve().name,
        commit=_describe_commit(root),
        audit=audit,
        open_findings=group_open_findings(audit, views),
        views=views,
        results=results,
        unrun=[view for view in views if not view.measurement],
        forest=build_forest_chart(results),
        is_expanded=len(results) <= MAX_EXPANDED_RESULT_COUNT,
        include_transcripts=include_transcripts,
        script=script,
        script_digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return html.encode(errors="replace")


def _describe_commit(root: Path) -> str:
    try:
        return f"commit {shorten_digest(run_git(root, 'rev-parse', '--verify', 'HEAD').decode())}"
    except GitError:
        return "no commit"


def _encode_viewer_data(report: RegistrationReport) -> str:
    """Return gzipped JSON in base64. The browser decodes it when the viewer opens, so a large page loads quickly."""
    content = json.dumps(build_viewer_data(report)).encode()
    return b64encode(gzip.compress(content, compresslevel=3, mtime=0)).decode()
