"""`compare` on one file that was scored with two prompts."""

import pytest

import spscore
from tests import tiny, tiny_language


@pytest.mark.parametrize("prompt", ["who is {question}?", "{choices}\n{question}", "{context}\n{question}"])
def test_one_file_is_paired_whichever_columns_each_prompt_names_and_another_file_is_not(llama, prompt, tmp_path):
    def scored(name, seed, prompt):
        rows = [row | {"context": f"the {n}", "gold": 0} for n, row in enumerate(tiny_language.questions(6, seed))]
        path = tiny.write_jsonl(tmp_path / name, rows)
        return spscore.score(path, model=llama.bundle, task="multiple-choice", prompt=prompt)

    first = scored("a.jsonl", 0, "{question}")
    assert spscore.compare(first, scored("a.jsonl", 0, prompt)).rows == 6
    with pytest.raises(spscore.InputError, match="cannot be compared"):
        spscore.compare(first, scored("b.jsonl", 1, prompt))
