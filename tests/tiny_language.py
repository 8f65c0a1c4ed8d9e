"""Tiny language models, built on the spot, and what PyTorch makes of them."""

import random

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from tests import tiny

SPECIALS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>"}
CHAT = "<s>{% for message in messages %}<pad>{{ message.content | trim }}</s>{% endfor %}<pad>reply:"
_LLAMA = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 80,
    "max_position_embeddings": 128,
    "initializer_range": 0.25,
}
_T5 = {
    "d_model": 32,
    "d_kv": 12,
    "d_ff": 80,
    "num_layers": 2,
    "num_heads": 2,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 16,
    "decoder_start_token_id": 1,
}
CONFIGS = {
    "llama": _LLAMA | {"attention_dropout": 0.1},
    "mistral": _LLAMA | {"sliding_window": 100},
    "qwen2": _LLAMA | {"rope_parameters": {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 64}},
    "qwen3": _LLAMA | {"head_dim": 16, "tie_word_embeddings": True},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 128, "initializer_range": 0.25},
    "t5": _T5,
    "mt5": _T5
    | {"feed_forward_proj": "gated-gelu", "initializer_factor": 0.5, "num_layers": 1, "num_decoder_layers": 2},
    "bart": tiny.CONFIGS["bart"] | {"scale_embedding": True, "activation_dropout": 0.2, "decoder_start_token_id": 2},
}
ENCODER_DECODERS = ("t5", "mt5", "bart")


def tokenizer(family="llama"):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), list(SPECIALS.values())
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator([" " + " ".join(tiny.WORDS), " Go on: No, not one. Yes"], trainer)
    template = "$A </s>" if family in ENCODER_DECODERS else "$A" if family == "gpt2" else "<s> $A"
    backend.post_processor = processors.TemplateProcessing(single=template, special_tokens=[("<s>", 0), ("</s>", 2)])
    chat = {"chat_template": CHAT} if family == "llama" else {}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=128, **SPECIALS, **chat)


def model(family="llama", **settings):
    ids = {"vocab_size": len(tokenizer()), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **ids | CONFIGS[family] | settings)
    torch.manual_seed(0)
    built = _auto_class(config).from_config(config)
    with torch.no_grad():
        # Biases start at zero and norms at one, which would hide a graph that left them out.
        for name, tensor in [*built.named_parameters(), *built.named_buffers()]:
            if name == "final_logits_bias" or (tensor.ndim == 1 and tensor.requires_grad):
                tensor += 0.1 * torch.randn_like(tensor)
    # A random model seldom gives any one token. With many end tokens, its answers end at different steps.
    built.generation_config.eos_token_id = [2, *range(200, 250)]
    built.generation_config.forced_eos_token_id = None
    built.generation_config.forced_bos_token_id = 0 if family == "bart" else None
    return built.eval()


def checkpoint(folder, family="llama", **settings):
    model(family, **settings).save_pretrained(folder)
    tokenizer(family).save_pretrained(folder)
    return folder


def _auto_class(config):
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


def questions(count, seed=0):
    generator = random.Random(seed)
    return [
        {
            "question": tiny.sentence(generator, 14),
            "choices": [tiny.sentence(generator, 3) for _ in range(generator.randint(1, 3))] + ["the", "the cat sings"],
            "gold": generator.randrange(3),
        }
        for _ in range(count)
    ]


class PyTorch:
    """One unpadded row at a time, through transformers alone."""

    def __init__(self, folder):
        self.model = _auto_class(transformers.AutoConfig.from_pretrained(folder)).from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def ids(self, prompt):
        return self.tokenizer(prompt)["input_ids"] if isinstance(prompt, str) else prompt

    @torch.no_grad()
    def likelihood(self, prompt, option):
        """The summed log-probability of the option, after a space."""
        answer = self.tokenizer(f" {option}", add_special_tokens=False)["input_ids"]
        if self.model.config.is_encoder_decoder:
            logits = self.model(torch.tensor([self.ids(prompt)]), labels=torch.tensor([answer])).logits[0]
        else:
            logits = self.model(torch.tensor([self.ids(prompt) + answer])).logits[0, -len(answer) - 1 : -1]
        return logits.log_softmax(-1)[range(len(answer)), answer].sum().item()

    def generate(self, prompt, most_tokens):
        """The greedy tokens, and the log-probabilities of all tokens at each step."""
        settings = {"max_new_tokens": most_tokens, "output_logits": True, "return_dict_in_generate": True}
        found = self.model.generate(torch.tensor([self.ids(prompt)]), do_sample=False, **settings)
        steps = torch.cat(found.logits).double().log_softmax(-1)
        return found.sequences[0, -len(steps) :].tolist(), steps
