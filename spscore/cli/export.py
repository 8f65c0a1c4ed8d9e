from typing import Any

import spscore
from spscore.cli.messages import show


def export(**options: Any) -> int:
    """Turn a fine-tuned model into a bundle of ONNX graphs.

    The bundle keeps the model's dropout, and is checked against PyTorch before it is written.

    Examples:
        spscore export cross-encoder/nli-MiniLM2-L6-H768
        spscore export ./checkpoint --out bundles/intents --max-length 128
    """
    from spscore.cli.text.bundle import bundle_text

    show(bundle_text(spscore.export(**options)))
    return 0
