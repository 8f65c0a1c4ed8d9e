import argparse

import spscore
from spscore.cli import flags
from spscore.cli.printing import print_json

SUMMARY = "show versions and devices, and find clashing wheels"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)


def run(as_json: bool = False) -> int:
    found = spscore.doctor()
    if as_json:
        print_json(found)
    else:
        facts = {
            **found.versions,
            "platform": found.platform,
            "cores": found.cores,
            "export": "available" if found.can_export else "needs the [export] extra",
            "device": found.device,
            "no CUDA": found.cuda_failure,
        }
        print(*(f"{name:<16} {value}" for name, value in facts.items() if value), sep="\n")
        print("\n".join(f"problem: {problem}" for problem in found.problems) or "no problems found")
    return 1 if found.problems else 0
