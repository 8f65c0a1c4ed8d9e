"""A transformers model behind the inputs and outputs that every graph has."""

import inspect

import torch
from transformers import PreTrainedModel

from spscore.arrays import Floats32, Ints


class Network(torch.nn.Module):
    def __init__(
        self, model: PreTrainedModel, uses_types: bool, output_names: tuple[str, ...], option_axis: bool
    ) -> None:
        super().__init__()
        self.model = model
        self.output_names = output_names
        self._option_axis = option_axis
        takes_types = uses_types and "token_type_ids" in inspect.signature(model.forward).parameters
        self.input_names = ("input_ids", "attention_mask", "token_type_ids")[: 2 + takes_types]

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, ...]:
        inputs = dict(zip(self.input_names, (input_ids, attention_mask, token_type_ids), strict=False))
        if self._option_axis:
            # Each option runs as a row of its own, so that questions may have any number of them.
            inputs = {name: value.unsqueeze(1) for name, value in inputs.items() if value is not None}
        output = self.model(**inputs, return_dict=True)
        return tuple(output[name] for name in self.output_names)

    def logits(self, inputs: dict[str, Ints], training: bool = False) -> Floats32:
        """Return the logits of one batch: [rows, classes], [rows, tokens, tags], or [rows, tokens, 2] for spans."""
        with torch.inference_mode():
            outputs = self.train(training)(*(torch.from_numpy(inputs[name]) for name in self.input_names))
        logits: Floats32 = (outputs[0] if len(outputs) == 1 else torch.stack(outputs, -1)).numpy()
        return logits
