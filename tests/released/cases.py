"""Every case by subject, and the folder that a case runs in."""

import shutil
from contextlib import chdir
from pathlib import Path

from tests.released import calls, commands, notebook, spellings, workflows
from tests.released.replay import FIXTURES, plain

SUBJECTS = {
    "spellings": spellings.CASES,
    "commands": commands.CASES,
    "calls": calls.CASES,
    "workflows": workflows.CASES,
    "notebook": notebook.CASES,
}


def answer(subject, name):
    """Run one case in the current folder, on a copy of the fixtures."""
    if subject in ("commands", "calls"):
        shutil.copytree(FIXTURES, Path.cwd(), dirs_exist_ok=True)
    if subject not in ("workflows", "notebook"):
        return plain(SUBJECTS[subject][name]())
    shutil.copytree(FIXTURES.parent, Path.cwd(), dirs_exist_ok=True)
    with chdir("v3/workflows"):
        return plain(SUBJECTS[subject][name]())
