"""The history of every `prereg/` directory in a repository, on every branch."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from harness.ledger.git import GitError, is_in_repository, read_blobs, run_git
from harness.project import PREREG_DIRECTORY

RECORD_PATHSPEC = f":(top,glob)**/{PREREG_DIRECTORY}/**/*.json"
# A record is in the directory NAME/CASE, or in a reserved one whose name starts with an underscore.
RECORD_LOCATION_PATTERN = re.compile(rf"(.*/|)({PREREG_DIRECTORY}/(?:_[^/]+|[^/]+/[^/]+)/[^/]+)", re.DOTALL)


class RecordFile(NamedTuple):
    """One version of a JSON file under a `prereg/` directory.

    Attributes:
        prefix: The path of the file's project in the repository: empty, or ending in a slash.
        path: The path of the file in that project.
        content: None if `commit` deletes the file.
        commit: The commit that made this version, or None if it is not committed.
    """

    prefix: str
    path: str
    content: bytes | None
    commit: str | None = None


class GitHistory:
    """The repository that contains the project at `root`.

    Attributes:
        exists: Whether `root` is in a git repository.
        error: The failure of git, if it could not read that repository.
        prefix: The path of `root` in the repository: empty, or ending in a slash.
        git_directory: The `.git` directory that all worktrees share.
        files: Every committed version of each file, ancestors first, and then the files that are not committed yet.
        head_paths: The project-relative paths of the files in `HEAD`.
        author_times: The author time of each commit, in seconds since the epoch.
        backdated_commits: The commits whose author time is earlier than a parent's.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.exists = is_in_repository(root)
        self.error: GitError | None = None
        self.is_shallow = False
        self.prefix = ""
        self.git_directory: Path | None = None
        self.files: list[RecordFile] = []
        self.head_paths: set[str] = set()
        self.author_times: dict[str, int] = {}
        self.backdated_commits: set[str] = set()
        # Each commit that changes a record has one bit. A commit's mask has its own bit and those of its ancestors.
        self._commit_bits: dict[str, int] = {}
        self._ancestor_masks: dict[str, int] = {}
        self._head_mask = 0
        if self.exists:
            try:
                self._load_location()
                self._load_commits()
                self._load_head()
                self._load_uncommitted_files()
            except GitError as error:
                self.error = error
                self.files = []

    @property
    def unavailable_reason(self) -> str:
        """Why the history is absent or incomplete, or "" if it is complete."""
        if self.error:
            return str(self.error)
        if self.is_shallow:
            return "this is a shallow clone"
        return "" if self.exists else "there is no git history, because this directory is not in a repository"

    def contains(self, descendant: str, commit: str) -> bool:
        """Return whether `commit`, which changes a record, is `descendant` or one of its ancestors."""
        return bool(self._ancestor_masks[descendant] & self._commit_bits[commit])

    def is_in_head(self, commit: str) -> bool:
        """Return whether `commit`, which changes a record, is `HEAD` or one of its ancestors."""
        return bool(self._head_mask & self._commit_bits[commit])

    def split_path(self, repository_path: str) -> tuple[str, str] | None:
        """Return the project prefix and the project-relative path of `repository_path`, if it can be a record."""
        if repository_path.startswith(f"{self.prefix}{PREREG_DIRECTORY}/"):
            return self.prefix, repository_path.removeprefix(self.prefix)
        match = RECORD_LOCATION_PATTERN.fullmatch(repository_path)
        return (match[1], match[2]) if match else None

    def _run_git(self, *args: str, input_lines: list[str] | None = None) -> str:
        return os.fsdecode(run_git(self.root, *args, input_lines=input_lines))

    def _load_location(self) -> None:
        output = self._run_git("rev-parse", "--is-shallow-repository", "--git-common-dir", "--show-prefix")
        is_shallow, git_directory, self.prefix = output.removesuffix("\n").split("\n", 2)
        self.is_shallow = is_shallow == "true"
        self.git_directory = self.root / git_directory

    def _load_commits(self) -> None:
        options = "--exclude=refs/stash", "--all", "--topo-order", "--reverse", "--format=%H %at %P"
        lines = self._run_git("rev-list", *options).splitlines()
        rows = [line.split() for line in lines[1::2]]  # rev-list prints a header line before each formatted line
        self._load_changes([commit for commit, *_ in rows])
        changing_commits = {file.commit for file in self.files if file.commit}
        self._commit_bits = {commit: 1 << index for index, commit in enumerate(changing_commits)}
        for commit, author_time, *parents in rows:
            self.author_times[commit] = int(author_time)
            self._ancestor_masks[commit] = self._commit_bits.get(commit, 0)
            for parent in parents:
                self._ancestor_masks[commit] |= self._ancestor_masks[parent]
                if self.author_times[commit] < self.author_times[parent]:
                    self.backdated_commits.add(commit)

    def _load_changes(self, commits: list[str]) -> None:
        # With -m a merge is compared with each parent, so a merge that drops a side branch's record is a deletion.
        options = "--stdin", "--root", "-m", "-r", "-z", "--no-renames"
        output = self._run_git("diff-tree", *options, "--", RECORD_PATHSPEC, input_lines=commits)
        # The fields are a commit id, then for each file ":OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS" and its path.
        fields = iter(output.split("\0"))
        entries = []
        for field in fields:
            if not field.startswith(":"):
                commit = field
            elif location := self.split_path(next(fields)):
                entries.append((location, commit, field.split()[3]))
        # The blob id of a deleted file consists of zeros.
        contents = read_blobs(self.root, list({blob_id for *_, blob_id in entries if blob_id.strip("0")}))
        self.files += [RecordFile(*location, contents.get(blob_id), commit) for location, commit, blob_id in entries]

    def _load_head(self) -> None:
        head, *_ = self._run_git("cat-file", "--batch-check", input_lines=["HEAD"]).split()
        if head not in self._ancestor_masks:
            return  # the branch has no commit yet
        self._head_mask = self._ancestor_masks[head]
        paths = self._run_git("ls-tree", "-rz", "--name-only", "--full-tree", head).split("\0")
        locations = (self.split_path(path) for path in paths if path.endswith(".json"))
        self.head_paths = {location[1] for location in locations if location}

    def _load_uncommitted_files(self) -> None:
        """Add the files of the working tree's other projects whose paths are not in `HEAD`."""
        options = "-z", "--full-name", "--cached", "--others", "--exclude-standard"
        for repository_path in self._run_git("ls-files", *options, "--", RECORD_PATHSPEC).split("\0"):
            location = self.split_path(repository_path)
            if location and location[0] != self.prefix and location[1] not in self.head_paths:
                file = self.get_project_directory(location[0]) / location[1]
                if file.is_file():
                    self.files.append(RecordFile(*location, file.read_bytes()))

    def get_project_directory(self, prefix: str) -> Path:
        """Return the directory in the working tree of the project at `prefix`."""
        return self.root / ("../" * self.prefix.count("/")) / prefix
