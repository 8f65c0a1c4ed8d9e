"""The benchmark's verdicts, on made-up results."""

from dataclasses import replace

import numpy as np

from benchmarks.processes import Contender
from benchmarks.results import Outcome, table, targets
from benchmarks.work import Work

PLAIN = Work("plain", "", "", 1000, 0)
CONFIDENCES = np.linspace(1, 0.5, 1000)


def outcome(tool, precision, rate, method="maxprob", **changes):
    losses = (np.arange(1000) % 10 == 9) & (CONFIDENCES < 0.8)
    one = Outcome(Contender(tool, precision, method), [rate], 0.8, 10**8, 1, 1, CONFIDENCES, None, 1.0 * losses, "")
    return replace(one, **changes)


def missed(results, work=PLAIN, vnni=False):
    return [target.name for target in targets(work, results, vnni) if not target.met]


OURS = [outcome("spscore", "fp32", 70), outcome("spscore", "int8", 130)]
PYTORCH = outcome("PyTorch", "fp32", 60)


def test_an_unfaithful_peer_counts_only_among_all_peers():
    faithful = outcome("optimum", "int8", 100)
    assert missed([*OURS, PYTORCH, faithful]) == []
    assert missed([*OURS, PYTORCH, faithful], vnni=True) == ["int8 over the fastest faithful peer (optimum int8)"]
    unfaithful = outcome("optimum", "int8", 140, same=0.97)
    assert missed([*OURS, PYTORCH, unfaithful], vnni=True) == ["int8 over the fastest peer (optimum int8)"]


def test_a_slow_fp32_an_unfaithful_int8_and_a_costly_auto_are_each_missed():
    slow, unfaithful = replace(OURS[0], rates=[50], gemm_share=0.7), replace(OURS[1], same=0.98)
    assert missed([slow, unfaithful, outcome("spscore", "int8", 100, "auto"), PYTORCH]) == [
        "fp32 over the fastest fp32 peer (PyTorch fp32)",
        "fp32's share of the GEMM rate",
        "int8's share of fp32's predictions",
        "auto's time over MaxProb's",
    ]


def test_dropout_confidences_further_from_pytorchs_than_its_own_noise_are_missed():
    work, peer = replace(PLAIN, passes=30), replace(PYTORCH, earlier_confidences=CONFIDENCES + 0.01)
    assert missed([*OURS, peer], work) == []
    shifted = replace(OURS[1], confidences=CONFIDENCES - 0.02)
    assert missed([OURS[0], shifted, peer], work) == ["int8's confidences from PyTorch's, over PyTorch's from its own"]


def test_large_rates_are_written_out():
    assert "| 12,346 |" in table([outcome("spscore", "fp16", 12345.6)])


def test_a_model_that_is_timed_against_fp32_peers_alone_must_be_ahead_by_its_own_ratios():
    assert missed([*OURS, PYTORCH], replace(PLAIN, over_fp32_peers=(1, 2))) == []
    assert missed([*OURS, PYTORCH], replace(PLAIN, over_fp32_peers=(1.3, 2))) == [
        "fp32 over the fastest fp32 peer (PyTorch fp32)"
    ]
