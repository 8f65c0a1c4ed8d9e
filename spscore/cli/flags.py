"""The flags that several commands share."""

import argparse

METHODS = (
    "maxprob, auto, mcd, mcd_lite, calib_c, calib_r, calib_t, calib_mcd, "
    "entropy, margin, pnorm, mcd_variance, bald, mahalanobis, ensemble, file.py:Class"
)


def commas(text: str) -> list[str]:
    return text.split(",")


def shares(text: str) -> list[float]:
    try:
        return [float(part) for part in commas(text)]
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"takes shares such as 0.01,0.05, not {text!r}") from error


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="DIR", help="the bundle (default: $SPSCORE_MODEL, then artifacts/model)")


def add_method(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--method", metavar="A,B", type=commas, action="extend", help=f"any of {METHODS} ({default})")


def add_calib_t_base(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--calib-t-base", metavar="MODEL", help="the encoder that calib_t trains (default: bert-base-uncased)"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON, one object a line")


def add_measuring(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("measuring").add_argument
    add("--at-risk", metavar="R,…", type=shares, help="risks to give the coverage at (default: 0.01,0.02,0.05)")
    add("--at-coverage", metavar="C,…", type=shares, help="coverages to give the risk at (default: 0.5,0.8,0.9)")
    add("--loss", choices=("error", "f1"), help="f1 makes 1 - F1 the risk, for extractive QA (default: error)")
    add("--auc-rule", choices=("mean", "trapezoid"), help="how the area is taken (default: mean)")


def add_dumps(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument("dump", metavar="DUMP", nargs=nargs, help="a dump from `spscore score`, or a table of scores")


def add_estimating(parser: argparse.ArgumentParser) -> None:
    add_method(parser, "default: those in the dump")
    parser.add_argument("--heldout", metavar="DUMP", action="append", help="a dump to fit the methods on")
    parser.add_argument("--model", metavar="DIR", help="a bundle to take calibrators from")


def add_reading(parser: argparse.ArgumentParser, scores: bool = False) -> None:
    add = parser.add_argument_group("reading tables of scores" if scores else "reading files").add_argument
    if scores:
        roles = "confidence, correct, probabilities, label, prediction, group or id"
    else:
        roles = "text, text2, label, id, question, context, answers or choices"
        add("--limit", metavar="N", type=int, help="read only the first N examples of each file")
    add(
        "--columns",
        metavar="ROLE=NAME,…",
        action="append",
        help=f"columns for {roles}; numbers where there is no header",
    )
    add("--label-map", metavar="FILE=MODEL,…", action="append", help="the model's label for each of the file's")
    add(
        "--out-of-scope",
        metavar="LABEL",
        type=commas,
        action="extend",
        help="a label that the model has no class for; such rows are wrong whenever answered",
    )
    add("--skip-bad-rows", action="store_true", help="count and list bad rows, and carry on")
    add("--encoding", metavar="NAME", help="the text encoding (default: utf-8)")
    add("--quoting", choices=("auto", "csv", "none"), help="whether double quotes enclose cells (default: auto)")
    add("--sheet", metavar="NAME", help="the sheet of an xlsx workbook")


def add_device(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--device", choices=("auto", "cpu", "cuda"), help="auto takes CUDA where it loads (default: auto)")
    add("--threads", metavar="N", type=int, help="CPU threads for the model (default: every core)")


def add_running(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running the model")
    add_device(group)
    add = group.add_argument
    add("--precision", choices=("fp32", "int8", "fp16"), help="one that the bundle holds (default: fp32)")
    add("--samples", metavar="K", type=int, help="dropout passes, for the methods that take them (default: 30)")
    add("--seed", metavar="N", type=int, help="for the dropout masks (default: 0)")
    add("--predict", choices=("plain", "ensemble"), help="ensemble lets the dropout passes predict (default: plain)")
    add("--max-length", metavar="N", type=int, help="tokens an input, at most the bundle's limit")
    add("--batch-tokens", metavar="N", type=int, help="tokens a batch (default: 512 on a CPU, 16384 on CUDA)")
