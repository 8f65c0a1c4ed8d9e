"""Tiny models and rows, built on the spot."""

import json
import random

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

NLI = ("contradiction", "entailment", "neutral")
WORDS = [
    *("a", "the", "cat", "dog", "bird", "man", "woman", "child", "runs", "sleeps", "sings", "eats", "sees"),
    *("in", "on", "under", "park", "house", "river", "red", "old", "small", "not", "never", "two", "three"),
    *("who", "what", "where", "is", "and"),
]
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
SPECIALS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
VOCABULARY = list(dict.fromkeys([*SPECIALS, *WORDS, *LETTERS, *".,?", *(f"##{letter}" for letter in LETTERS)]))

_IDS = {"vocab_size": len(VOCABULARY), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
_BERT = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "max_position_embeddings": 96,
    "initializer_range": 0.25,
}
CONFIGS = {
    "bert": _BERT,
    "roberta": _BERT | {"type_vocab_size": 1},
    "xlm-roberta": _BERT | {"type_vocab_size": 1, "hidden_act": "gelu_new"},
    "electra": _BERT | {"embedding_size": 16, "hidden_act": "relu", "classifier_dropout": 0.3},
    "distilbert": {
        "dim": 32,
        "n_layers": 2,
        "n_heads": 2,
        "hidden_dim": 48,
        "max_position_embeddings": 96,
        "initializer_range": 0.25,
    },
    "deberta-v2": _BERT
    | {
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "position_biased_input": False,
        "pooler_hidden_size": 32,
    },
    "modernbert": _BERT | {"local_attention": 8, "cls_token_id": 0, "sep_token_id": 2},
    "bart": {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 48,
        "decoder_ffn_dim": 48,
        "max_position_embeddings": 96,
        "attention_dropout": 0.1,
        "encoder_layerdrop": 0.5,
        "init_std": 0.25,
    },
}


def tokenizer(family="bert", **settings):
    vocabulary = {token: number for number, token in enumerate(VOCABULARY)}
    backend = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    typed = family in ("bert", "electra")
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1" if typed else "[CLS] $A [SEP] [SEP] $B [SEP]",
        special_tokens=[("[CLS]", 0), ("[SEP]", 2)],
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=["input_ids", "attention_mask", *["token_type_ids"] * typed],
        **{f"{token.strip('[]').lower()}_token": token for token in SPECIALS},
        **settings,
    )


def model(family="bert", head="SequenceClassification", labels=NLI, seed=0, **settings):
    named = {"id2label": dict(enumerate(labels))} if labels and head.endswith("Classification") else {}
    config = transformers.AutoConfig.for_model(family, **_IDS | CONFIGS[family] | named | settings)
    torch.manual_seed(seed)
    built = getattr(transformers, f"AutoModel{head and 'For'}{head}").from_config(config)
    with torch.no_grad():
        # Biases start at zero and norms at one, which would hide a graph that left them out.
        for parameter in built.parameters():
            parameter += 0.1 * torch.randn_like(parameter) * (parameter.ndim == 1)
    return built.eval()


def checkpoint(folder, family="bert", **settings):
    model(family, **settings).save_pretrained(folder)
    tokenizer(family).save_pretrained(folder)
    return folder


def sentence(generator, longest=12):
    return " ".join(generator.choices(WORDS, k=generator.randint(2, longest)))


def pairs(count, seed=0):
    """Unlabelled rows, three to a premise."""
    generator = random.Random(seed)
    premises = [sentence(generator, 20) for _ in range(count // 3 + 1)]
    return [{"premise": premises[i // 3], "hypothesis": sentence(generator)} for i in range(count)]


def pytorch_logits(folder, rows, network=None, training=False, **encoding):
    """One unpadded row at a time, through transformers alone."""
    network = network or transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    encode = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        inputs = (encode(*([text] for text in row.values()), return_tensors="pt", **encoding) for row in rows)
        return torch.cat([network.train(training)(**batch).logits for batch in inputs]).double()


def labelled_pairs(folder, count, seed=0):
    """Labels are drawn from the model's own sharpened probabilities, so its confidence means something."""
    rows = pairs(count, seed)
    probabilities = (3 * pytorch_logits(folder, rows)).softmax(-1)
    drawn = torch.multinomial(probabilities, 1, generator=torch.Generator().manual_seed(seed))
    return [row | {"label": NLI[label]} for row, label in zip(rows, drawn, strict=True)]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def needle_finder(folder, abstains=False):
    """A QA model, set by hand, whose answer is the word "bird". With `abstains`, it prefers no answer to any other."""
    network = model(head="QuestionAnswering", hidden_dropout_prob=0.2)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            is_norm = "LayerNorm" in name
            parameter.copy_(torch.full_like(parameter, name.endswith("weight")) if is_norm else 0.05 * parameter)
        words = network.bert.embeddings.word_embeddings.weight
        words[:, 2], words[:, 3] = 1, -1
        for token, weight in (("bird", 3), ("[CLS]", 0.8 if abstains else -1)):
            words[VOCABULARY.index(token), :2] = torch.tensor([weight, -weight])
        network.qa_outputs.weight[:, 0] += 1
    network.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def haystack(generator, words=40, needle=False):
    straw = generator.choices([word for word in WORDS if word != "bird"], k=words)
    straw.insert(generator.randrange(words), "Bird" if needle else "dog")
    return " ".join(straw)


def animal_rows(count, seed=0):
    """Distinct texts that name a cat or a dog, labelled with which."""
    generator = random.Random(seed)
    others = [word for word in WORDS if word not in ("cat", "dog")]
    rows = []
    for number in range(count):
        words, animal = generator.choices(others, k=generator.randint(5, 9)), ("cat", "dog")[number % 2]
        words.insert(generator.randrange(5), animal)
        rows.append({"text": " ".join(words), "label": animal})
    return rows
