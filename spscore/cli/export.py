from typing import Any

import spscore
from spscore.cli.printing import print_document, print_next_step


def export(**options: Any) -> int:
    """Turn a fine-tuned model into a bundle of ONNX graphs.

    The bundle keeps the model's dropout, and is checked against PyTorch before it is written.

    Examples:
        spscore export cross-encoder/nli-MiniLM2-L6-H768
        spscore export ./checkpoint --out bundles/intents --max-length 128
    """
    from spscore.cli.next_step import after_export
    from spscore.render.models import bundle_document

    folder = spscore.export(**options)
    print_document(bundle_document(folder))
    print_next_step(after_export(folder))
    return 0
