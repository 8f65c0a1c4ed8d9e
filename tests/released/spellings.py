"""Released command lines, and the keywords that each passes to the Python function of the same name."""

import shlex
from functools import partial
from unittest import mock

import spscore
from tests.released.replay import run

TABLES = (
    "--columns text=a,label=b --columns id=c --label-map 0=x --label-map=-1=y --out-of-scope p,q --out-of-scope r "
    "--skip-bad-rows --encoding latin-1 --quoting none --sheet 'Sheet 2'"
)
RUNNING = (
    "--device cuda --threads 2 --precision fp16 --samples 5 --seed 7 --predict ensemble --max-length 64 "
    "--batch-tokens 99"
)
MEASURING = "--at-risk 0.1,0.2 --at-coverage 0.5 --loss f1 --auc-rule trapezoid"
ESTIMATING = "--method a,b --method c --heldout h1 --heldout h2 --model m"

LINES = [
    "export m",
    "export m --out o --task multiple-choice --labels a,b --dropout 0.2 --max-length 9 --empty-answer -q",
    "export m --no-empty-answer --quiet",
    "export m --empty-answer --no-empty-answer",
    "export m --no-empty-answer --empty-answer",
    "score f",
    "score -",
    "score f - g",
    "score -1 '-a b'",
    "report d --ood=A B",
    "report d --ood A -q B",
    "report d --heldout A B",
    "score f --columns text=a label=b",
    "score f --out",
    "score --limit 3 -",
    "score -- -f --limit",
    "score ./f/ ~ 'a b' '*.jsonl' '$HOME'",
    f"score f g {ESTIMATING} --out o/ --keep a,b --keep c --store samples --store hidden --calib-t-base b --ray auto",
    f"score f --json -q --limit 3 {TABLES} {RUNNING} {MEASURING}",
    "score --method=a,b --out=o --limit=3 --at-risk=0.1 --columns=text=a f",
    "score f --method mine.py:Temperature --heldout a,b.jsonl",
    "score f --limit 1 --limit 2 --at-risk 0.1 --at-risk 0.2,0.3",
    "score f --seed -1 --out-of-scope -1 --limit 0",
    "score f --out-of-scope=-1,-2 --out= --sheet '' --method ''",
    "score f --out - --heldout -",
    "score f --device auto --precision fp32 --predict plain --samples 30 --seed 0 --loss error --auc-rule mean",
    "score f --device cpu --precision int8 --quoting auto",
    "score f --quoting csv --json --json -q -q",
    "calibrate h",
    "calibrate - --target-coverage .5",
    "calibrate h i --model m --method a,b --method c --target-risk 0.05 --delta 1e-2 --calib-t-base b --json -q",
    f"calibrate h --limit 3 {TABLES} {RUNNING}",
    "eval d",
    f"eval d e {ESTIMATING} {MEASURING} {TABLES} --json -q",
    "check d",
    "check d e --baseline b --update --method a,b --method c --tolerance 1 --max-auc 2 --max-risk 0.1",
    f"check d --min-coverage 0.9 --junit j --markdown m --json -q {TABLES}",
    "check d --tolerance -0.5",
    "report",
    "report d e",
    "report d --ood A B",
    "report d --ood A B --adv C D E --out o",
    "report d --ood A --ood B C --adv D --ood E",
    "report --ood A B --adv C",
    "report --ood A - --json d e",
    "report --ood=A d",
    "report --adv A B --out o d",
    "report --ood A B -- d",
    "report d --ood A -1",
    "report d --out o --by a,b --by c --figures f --figure-format svg",
    f"report d --figure-format png {ESTIMATING} {MEASURING} {TABLES} --json -q",
    "finetune b t --out o",
    "finetune b --out o t --label-smoothing 0.1 --epochs 2 --learning-rate 1e-4 --batch-size 8 --seed 1",
    f"finetune b - --out o --max-length 9 --heldout-share 0 --device cpu --threads 1 --limit 3 -q {TABLES}",
    "study s",
    "study s --out o --data d --method a,b --method c --dry-run --json --device cuda --threads 1 -q",
    "doctor",
    "doctor --json -q",
    # These call nothing.
    "--help",
    "-h",
    "--version",
    "score --help",
    "score f -h",
    "",
    "scor f",
    "-q score f",
    "score",
    "score f --meth a",
    "score f --js",
    "score f --no-json",
    "score f --json=1",
    "score f --limit",
    "score f --limit many",
    "score f --limit 1.5",
    "score f --out --json",
    "score f --at-risk low",
    "score f --device tpu",
    "score f --precision fp64",
    "score f --predict both",
    "score f --quoting all",
    "score f --loss brier",
    "score f --auc-rule simpson",
    "export",
    "export m n",
    "export m --json",
    "eval d --limit 3",
    "report d --ood",
    "report d --ood --json",
    "report d --figure-format pdf",
    "finetune b t",
    "doctor now",
]


class Called(BaseException):
    """Stops a command at its call to the Python API. `main` would catch an `Exception`."""


def stop(*positional, **keywords):
    raise Called(positional, sorted(keywords.items()))


def parse(line):
    """Return the command's call as sorted pairs, so that an added keyword is a difference too, or its exit status."""
    verbs = [name for name in spscore.__all__ if name.islower() and name.isalpha()]
    with mock.patch.dict(vars(spscore), dict.fromkeys(verbs, stop)):
        try:
            return run(*shlex.split(line))[0]
        except Called as call:
            return call.args


CASES = {line: partial(parse, line) for line in LINES}
