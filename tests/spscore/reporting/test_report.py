import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import spscore
from tests.simulation import auc, two_models
from tests.spscore.reporting import page

MARKUP = '<img src=x onerror="alert(1)"></td><script>alert(2)</script> {{ 7*7 }} $\\frac{$ 好'


def table(seed=0, rows=600):
    """`sharp` is much better than MaxProb, `blunt` much worse, and `twin` the same."""
    generator = np.random.default_rng(seed)
    (confidence, loss), _, _ = two_models(generator, rows)
    return pd.DataFrame(
        {
            "id": [f"{MARKUP}{n}" for n in range(rows)],
            "prediction": generator.choice(["cat", MARKUP], rows),
            "correct": loss == 0,
            "conf_maxprob": confidence,
            "conf_sharp": confidence * (1 - 0.9 * loss),
            "conf_blunt": generator.random(rows),
            "conf_twin": confidence,
            "genre": generator.choice(["news", "_fiction", MARKUP], rows),
        }
    )


def saved(name, frame):
    frame.to_parquet(f"{name}.parquet")
    return f"{name}.parquet"


@pytest.mark.usefixtures("plots")
def test_the_verdict_says_which_methods_beat_maxprob_and_where():
    hard = table(1).assign(conf_sharp=lambda frame: frame.conf_maxprob)
    headline, _, sharp, blunt, twin = spscore.report(saved("dev", table()), adv=saved("hard", hard)).verdict
    assert headline == "sharp beats MaxProb beyond noise on some sets, and no method does on all."
    assert sharp.startswith("sharp is better than MaxProb on dev (IID) by ")
    assert sharp.endswith("; within noise elsewhere.")
    assert blunt.startswith("blunt is worse than MaxProb on dev (IID)")
    assert twin == "twin is within noise of MaxProb."


@pytest.mark.usefixtures("plots")
def test_the_verdict_gives_each_methods_cost(bundle, rows):
    verdict = spscore.report(spscore.score(rows, model=bundle, method="mcd_lite"), method="mcd_lite,calib_c").verdict
    assert "11 passes" in verdict[2]
    assert verdict[3].startswith("calib_c (cross-fitted)")
    assert "held-out rows" in verdict[3]


def test_slices_bins_and_mistakes_are_those_of_the_rows(plots):
    frame = table()
    written = spscore.report(saved("dev", frame), by="genre", figures="plots")
    genres = page.table(written, "genre")
    assert len(genres) == 3
    for row in genres:
        own = frame[frame.genre == row["genre"]]
        assert (row["rows"], row["accuracy"].split()[0]) == (str(len(own)), f"{own.correct.mean():.1%}")
        expected = auc(own.conf_blunt.to_numpy(), 1.0 - own.correct.to_numpy())
        assert row["AUC blunt"].split()[0] == f"{expected:.2f}"
        dots = [line.get_xdata()[0] for line in plots["AUC by genre: dev"].axes[0].lines]
        assert pytest.approx(expected) in dots
    expected = frame.groupby(pd.qcut(frame.conf_maxprob, 10), observed=True).correct.mean()
    lines = {line.get_label(): line for line in plots["Accuracy against confidence: dev"].axes[0].lines}
    assert list(lines["maxprob"].get_ydata()) == expected.tolist()
    worst = frame[~frame.correct].nlargest(15, "conf_maxprob")
    assert [row["id"] for row in page.table(written, "confidence", "id")] == worst.id.tolist()


def test_the_page_shows_each_slice_once_and_no_confidence_with_nine_digits(plots):
    frame = table().assign(conf_maxprob=lambda rows: 1 - rows.conf_blunt / 1000, genre=["news", "tales"] * 300)
    week = saved("week", frame.drop(columns=["correct", "genre"]))
    written = spscore.report([saved("dev", frame), week], by="genre", method="maxprob", threshold=0.999512345678)
    assert [row["genre"] for row in page.table(written, "genre")] == ["news", "tales"]
    labels = {label.get_text() for plot in plots.values() for axes in plot.axes for label in axes.get_yticklabels()}
    assert not [label for label in labels if label.startswith(("news", "cat"))]
    assert not re.findall(r"\d\.\d{7,}", Path(written.out).read_text())


@pytest.mark.parametrize("form", ["png", "svg"])
def test_figures_are_written_as_files_and_the_page_is_repeatable(form):
    done = spscore.report(saved("dev", table(rows=60)), by="Genre", figures="plots", figure_format=form)
    names = [
        "auc-against-maxprob",
        "dev-risk-coverage",
        "dev-accuracy-by-confidence",
        "dev-accuracy-by-prediction",
        "dev-by-genre",
    ]
    assert list(done.figures) == [f"plots/{name}.{form}" for name in names]
    for path in map(Path, done.figures):
        assert (
            path.read_bytes().startswith(b"\x89PNG")
            if form == "png"
            else ElementTree.parse(path).getroot().tag.endswith("svg")
        )
    assert (
        Path(spscore.report("dev.parquet", by="genre", out="again.html").out).read_bytes()
        == Path(done.out).read_bytes()
    )


@pytest.mark.parametrize("correct", [[True], [False], [True, True], [False, False]])
def test_a_set_with_one_outcome_still_gets_a_page(correct):
    frame = table(rows=len(correct)).assign(correct=correct)
    assert ("There are none." in page.text(spscore.report(frame, by="genre"))) == correct[0]


def test_a_slice_by_a_column_that_was_not_kept_says_to_keep_it(cli):
    assert cli("report", saved("dev", table(rows=9)), "--by", "topic").refused("topic", "genre", "--keep")
    assert not Path("artifacts/report.html").exists()


@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_chromium_the_page_fetches_nothing_draws_every_plot_and_shows_markup_as_text():
    sets = [saved(name, table(seed, 200)) for seed, name in enumerate(["<b>dev", "far", "further"])]
    week = saved("week", table(3, 200).drop(columns="correct"))
    rule = spscore.calibrate(sets[0], method="maxprob", target_coverage=0.5, per="genre")
    written = spscore.report([sets[0], week], ood=sets[1:], threshold=rule)
    address = Path(written.out).absolute().as_uri()
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        requests, events = [], []
        tab.on("request", lambda request: requests.append(request.url))
        for event in ("dialog", "pageerror", "console"):
            tab.on(event, lambda happened: events.append(happened))
        tab.goto(address)
        assert ([url for url in requests if not url.startswith("data:")], events) == ([address], [])
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 12
        assert tab.locator("script, b").count() == 0
        opening = tab.locator("body > :nth-child(2)").inner_text()
        assert opening.startswith("The 50% coverage target")
        assert "<b>dev (IID)" in opening
        assert tab.get_by_text("sharp beats MaxProb beyond noise on every set.").count() == 1
        assert tab.locator(".records").nth(1).locator("td").nth(2).inner_text().startswith(MARKUP)
        assert tab.get_by_text("OOD mean").count() == 1
        for width in (1280, 390):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.usefixtures("plots")
def test_a_method_fitted_on_the_rows_that_it_is_judged_on_is_no_winner(bundle, rows):
    scored = spscore.score(rows, model=bundle)
    headline, _, calib_c = spscore.report(scored, method="calib_c", heldout=scored).verdict
    assert headline == "No method beats MaxProb beyond noise on rows new to it."
    assert "fitted on some of the very rows" in calib_c
    assert spscore.report(scored).verdict[0].startswith(f"maxprob has an AUC of {scored.methods['maxprob'].auc:.2f}")
