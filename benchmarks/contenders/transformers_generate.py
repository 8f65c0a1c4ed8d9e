"""transformers' `generate`, on batches that are sorted by length."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import transformers

from benchmarks.contenders.prompted import Asked
from benchmarks.contenders.serving import Scores, Setup, serve


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    torch.set_num_threads(setup.cores // setup.streams)
    folder, asked = setup.path("checkpoint"), Asked.of(setup)
    has_encoder = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right" if has_encoder else "left")
    ends, streams = asked.end_ids(tokenizer), ThreadPoolExecutor(setup.streams)

    @torch.inference_mode()
    def generate(prompts: list[list[int]]) -> list[tuple[list[int], float]]:
        batch, steps = tokenizer.pad({"input_ids": prompts}, return_tensors="pt"), []

        def record(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            steps.append(logits.log_softmax(-1).amax(-1))
            return logits

        settings = {"do_sample": False, "max_new_tokens": asked.most_tokens, "eos_token_id": ends}
        tokens = model.generate(**batch, **settings, logits_processor=[record])[:, -len(steps) :]
        is_end = torch.isin(tokens, torch.tensor(ends))
        counted = is_end.cumsum(1) - is_end.long() == 0
        sums = (torch.stack(steps, 1).double() * counted).sum(1).tolist()
        return [(row[kept].tolist(), math.exp(total)) for row, kept, total in zip(tokens, counted, sums, strict=True)]

    def score(file: Path, batch_rows: int) -> Scores:
        prompts = tokenizer(asked.read(file)[0], truncation=True, max_length=asked.most_prompt_tokens)["input_ids"]
        order = sorted(range(len(prompts)), key=lambda row: -len(prompts[row]))
        starts = range(0, len(order), batch_rows)
        batches = streams.map(generate, ([prompts[row] for row in order[i : i + batch_rows]] for i in starts))
        found = dict(zip(order, (one for batch in batches for one in batch), strict=True))
        tokens, products = zip(*(found[row] for row in range(len(order))), strict=True)
        return list(map(asked.answer, tokenizer.batch_decode(list(tokens), skip_special_tokens=True))), list(products)

    return score


if __name__ == "__main__":
    serve(load)
