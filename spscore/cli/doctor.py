import argparse
from typing import TYPE_CHECKING

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.workflows.doctor import Diagnosis

SUMMARY = "show versions and devices, and find clashing wheels"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)


def run(as_json: bool = False) -> int:
    found = spscore.doctor()
    print_outcome(found, _text, as_json)
    return 1 if found.problems else 0


def _text(found: "Diagnosis") -> str:
    facts = {
        **found.versions,
        "platform": found.platform,
        "cores": found.cores,
        "export": "available" if found.can_export else "needs the [export] extra",
        "device": found.device,
        "no CUDA": found.cuda_failure,
    }
    problems = [f"problem: {problem}" for problem in found.problems] or ["no problems found"]
    return "\n".join([*(f"{name:<16} {value}" for name, value in facts.items() if value), *problems])
