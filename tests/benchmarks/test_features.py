"""The benchmark of all features: its table, and whose spscore it runs. No time is checked."""

from benchmarks.features.__main__ import main


def test_another_checkout_runs_its_own_spscore_and_a_feature_that_it_lacks_is_left_blank(tmp_path, capsys):
    package = tmp_path / "other" / "spscore"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("def eval(dump, **options): assert not options")
    (package / "__main__.py").write_text("import sys; sys.exit(len(sys.argv) > 3)")
    options = ["--only=eval,jsonl-out", "--sizes=small", "--rounds=1", f"--cache={tmp_path / 'cache'}"]
    assert main([*options, f"--against={package.parent}"]) == 0

    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    header, _, measured, lacking = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    assert all(measured)
    assert [heading for heading, cell in zip(header, lacking, strict=True) if not cell] == ["÷ other"] * 2
