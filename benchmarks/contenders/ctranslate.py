"""CTranslate2, choosing or generating. It sorts its own batches."""

import math
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import transformers

from benchmarks.contenders.prompted import Asked, chosen
from benchmarks.contenders.serving import Scores, Setup, serve


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    checkpoint, converted, asked = setup.path("checkpoint"), setup.path("ctranslate2"), Asked.of(setup)
    if not (converted / "model.bin").exists():
        ctranslate2.converters.TransformersConverter(str(checkpoint)).convert(str(converted), force=True)
    has_encoder = transformers.AutoConfig.from_pretrained(checkpoint).is_encoder_decoder
    threads = {"inter_threads": setup.streams, "intra_threads": setup.cores // setup.streams}
    kind = ctranslate2.Translator if has_encoder else ctranslate2.Generator
    model = kind(str(converted), compute_type="float32", **threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    ends = asked.end_ids(tokenizer)

    def tokens_of(texts: list[str]) -> list[list[str]]:
        rows = tokenizer(texts, truncation=True, max_length=asked.most_prompt_tokens)["input_ids"]
        return list(map(tokenizer.convert_ids_to_tokens, rows))

    def choose(file: Path, batch_rows: int) -> Scores:
        prompts, options = asked.read(file)
        starts = [len(tokens) for tokens, own in zip(tokens_of(prompts), options, strict=True) for _ in own]
        whole = tokens_of([prompt + option for prompt, own in zip(prompts, options, strict=True) for option in own])
        found = model.score_batch(whole, max_batch_size=batch_rows)
        # The first token has no log-probability.
        return chosen([sum(one.log_probs[start - 1 :]) for one, start in zip(found, starts, strict=True)], options)

    def generate(file: Path, batch_rows: int) -> Scores:
        prompts = tokens_of(asked.read(file)[0])
        settings = {"max_batch_size": batch_rows, "beam_size": 1, "length_penalty": 0, "end_token": ends}
        settings |= {"return_scores": True, "return_end_token": True}
        if has_encoder:
            found = model.translate_batch(
                prompts, max_decoding_length=asked.most_tokens, min_decoding_length=0, **settings
            )
            answers = [tokenizer.convert_tokens_to_ids(one.hypotheses[0]) for one in found]
        else:
            found = model.generate_batch(
                prompts, max_length=asked.most_tokens, include_prompt_in_result=False, **settings
            )
            answers = [one.sequences_ids[0] for one in found]
        texts = tokenizer.batch_decode(answers, skip_special_tokens=True)
        return list(map(asked.answer, texts)), [math.exp(one.scores[0]) for one in found]

    return generate if setup.answers_questions else choose


if __name__ == "__main__":
    serve(load)
