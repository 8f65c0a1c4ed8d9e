from typing import TYPE_CHECKING

import spscore
from spscore.cli.printing import print_outcome

if TYPE_CHECKING:
    from spscore.workflows.doctor import Diagnosis


def doctor(as_json: bool) -> int:
    """Show versions and devices, and find problems in the installation.

    The exit status is 1 if there is a problem.

    Examples:
        spscore doctor
    """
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
        "no CUDA": None if any("CUDA" in problem for problem in found.problems) else found.cuda_failure,
    }
    problems = ["problem: " + problem.replace("\n", "\n         ") for problem in found.problems] or [
        "no problems found"
    ]
    return "\n".join([*(f"{name:<16} {value}" for name, value in facts.items() if value), *problems])
