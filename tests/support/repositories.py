"""Real git repositories for `diff --base` and the action, and what a review finds in them."""

import os
import subprocess

from octopus_check import Options
from octopus_check.review.since_commit import review

SETTINGS = ("user.name=test", "user.email=test@example.org", "commit.gpgsign=false", "protocol.file.allow=always")


def git(folder, *arguments):
    settings = [word for setting in SETTINGS for word in ("-c", setting)]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        ["git", *settings, *map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder):
    """Commits all that is in the folder, which becomes a repository if it is none."""
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message=A change")
    return git(folder, "rev-parse", "HEAD")


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def reviewed_changes(path="study", base="HEAD", **options):
    found = review(base, [path], Options(**options)).changes
    return {(change.kind, change.what, check) for change, checks in found.items() for check in checks}
