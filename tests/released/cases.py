"""Every case by subject, and the folder that a case runs in."""

import shutil
from pathlib import Path

from tests.released import calls, commands, spellings
from tests.released.replay import FIXTURES, plain

SUBJECTS = {"spellings": spellings.CASES, "commands": commands.CASES, "calls": calls.CASES}


def answer(subject, name):
    """Run one case in the current folder, on a copy of the fixtures."""
    if subject != "spellings":
        shutil.copytree(FIXTURES, Path.cwd(), dirs_exist_ok=True)
    return plain(SUBJECTS[subject][name]())
