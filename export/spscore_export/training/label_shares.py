"""A new multi-label head starts by giving each label its share of the training rows."""

from collections.abc import Sequence

import numpy as np
import torch

from spscore_export.training.inputs import Input


def start_at_label_shares(model: torch.nn.Module, inputs: Sequence[Input]) -> None:
    """Set each output's bias to its label's log-odds, as Lin et al. (2017) do for rare classes.

    From a bias of 0, the first steps would go to learning only that most labels are rare.
    """
    shares = (np.array([row.targets for row in inputs], np.int8).sum(axis=0) + 1) / (len(inputs) + 2)
    output = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    if output.bias is not None and output.out_features == len(shares):
        with torch.no_grad():
            output.bias.copy_(torch.from_numpy(shares).logit())
