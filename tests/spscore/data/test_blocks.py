"""Reading by blocks of columns, against plain definitions that go row by row."""

import json
import sys
import tempfile

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spscore import InputError
from spscore.data import spool
from spscore.data.example import TEXTS, chunk_of, examples_of
from spscore.data.formats import json_text
from spscore.data.list_arrays import is_blank_text, text_hashes
from spscore.store.hashes import text_hash
from tests.spscore.data.reading import SENTIMENT, examples, read, saved

text_lists = st.lists(st.text(max_size=5), max_size=3)


@given(st.lists(st.tuples(text_lists, st.none() | text_lists), min_size=2))
def test_a_column_of_hashes_holds_each_rows_own_hash(rows):
    columns = [pa.array(column, TEXTS)[1:] for column in zip(*rows, strict=True)]
    assert text_hashes(*columns).tolist() == [text_hash(first + (second or [])) for first, second in rows[1:]]


def test_arrow_and_python_agree_on_what_is_blank():
    texts = ["", " a", *(chr(code) for code in range(sys.maxunicode) if not 0xD800 <= code < 0xE000)]
    assert is_blank_text(pa.array(texts)).tolist() == [not text.strip() for text in texts]


LINES = {
    '{"text": "good", "label": 1}': ("good", SENTIMENT[1], None),
    '{"note": [1, 2.50], "text": "bad", "label": "neg"}': ("bad", SENTIMENT[0], '[1, "2.50"]'),
    '{"text": 1.10, "note": NaN}': ("1.10", None, None),
    '{"text": "a\ttab", "label": null, "note": 12345678901234567890123}': ("a\ttab", None, "12345678901234567890123"),
    '\ufeff{"text": "é", "other": "\\ud800"}': ("é", None, None),
    '{"text": " ", "premise": "", "hypothesis": null}': "empty",
    "": "empty",
    '{"label": 1}': "bad",
    '{"text": "half \\ud800"}': "bad",
    '{"text": "a", "note": "\\ud800"}': "bad",
    '{"text": "a", "label": "maybe"}': "bad",
    '{"text": "cut': "bad",
    "[1]": "bad",
}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(list(LINES)), min_size=1), st.integers(1, 5), st.none() | st.integers(1, 9))
def test_rows_keep_their_lines_and_positions_wherever_blocks_end(monkeypatch, more, block_rows, limit):
    monkeypatch.setattr("spscore.data.table.FIRST_BLOCK_ROWS", block_rows)
    monkeypatch.setattr("spscore.data.table.BLOCK_ROWS", block_rows)
    lines = [*list(LINES)[1::-1], *more]
    filled = [(number, LINES[line]) for number, line in enumerate(lines, 1) if LINES[line] != "empty"]
    expected = [(str(position), line, *row) for position, (line, row) in enumerate(filled) if row != "bad"][:limit]
    path = saved("\n".join(lines))

    found = examples(path, keep="note", limit=limit, skip_bad_rows=True)
    assert [(e.id, e.line, *e.texts, e.gold and e.gold[0], *e.kept) for e in found] == expected
    assert [e.content_hash for e in found] == [text_hash(e.texts) for e in found]
    assert examples_of(chunk_of(found)) == found
    last = expected[-1][1] if len(expected) == limit else len(lines)
    if bad := [line for line, row in filled if row == "bad" and line <= last]:
        with pytest.raises(InputError, match=f"line {bad[0]}: "):
            examples(path, keep="note", limit=limit)


def test_each_line_of_json_is_parsed_once(monkeypatch):
    parsed, parse = [], json_text._line_row
    monkeypatch.setattr(json_text, "_line_row", lambda decoders, line: parsed.append(line) or parse(decoders, line))
    lines = [json.dumps({"text": f"row {number}", "label": number % 2}) + "\n" for number in range(100)]
    assert len(read(saved("".join(lines)))) == 100
    assert parsed == lines


def test_the_limit_leaves_a_later_fault_of_encoding_unread():
    content = b'{"text": "good"}\n' * 40 + b'{"text": "caf\xe9"}\n'
    assert len(read(saved(content), limit=35)) == 35
    with pytest.raises(InputError, match="line 41: is not UTF-8"):
        read(saved(content))


def test_a_file_too_large_for_memory_goes_to_the_temporary_folder_or_names_it(monkeypatch):
    path = saved("text\n" + "".join(f"row {number}\n" for number in range(100)))
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1)
    assert read(path) == [(f"row {number}", None) for number in range(100)]
    monkeypatch.setattr(tempfile, "tempdir", "no-such-folder")
    with pytest.raises(InputError, match="TMPDIR"):
        read(path)
