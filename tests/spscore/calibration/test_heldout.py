"""Held-out dumps that were scored under other settings."""

import re

import pytest

import spscore

pytestmark = pytest.mark.usefixtures("small_forests")


def advised_flags(run):
    assert run.refused(".parquet", "20", "96")
    return re.findall(r"--\S+", run.err.splitlines()[-1])


@pytest.mark.parametrize(("made", "now"), [(["--max-length", 20], []), ([], ["--max-length", 20])])
def test_the_flags_in_the_refusal_make_the_dump_usable(cli, bundle, data, made, now):
    cli("score", data, "--model", bundle, "--out", "dev.parquet", *made)
    command = ["score", data, "--model", bundle, "--method", "calib_c", "--heldout", "dev.parquet", *now]
    assert cli(*command, *advised_flags(cli(*command))).status == 0


def test_the_flags_in_the_refusal_make_two_dumps_go_together(cli, bundle, data):
    spscore.score(data, model=bundle, out="short.parquet", max_length=20)
    spscore.score(data, model=bundle, out="long.parquet")
    command = [
        "eval",
        "short.parquet",
        "--method",
        "calib_c",
        "--heldout",
        "short.parquet",
        "--heldout",
        "long.parquet",
    ]
    cli("score", data, "--model", bundle, "--out", "long.parquet", *advised_flags(cli(*command)))
    assert cli(*command).status == 0
