import pytest

from spscore import InputError
from tests.spscore.data.reading import examples, read, saved

CLEAN = [("a fine café", "POSITIVE"), ("dull, and long", "NEGATIVE")]


@pytest.mark.parametrize(
    "content",
    [
        'text,label\na fine café,1\n"dull, and long",0\n',
        '\ufefftext,label\r\na fine café,1\r\n"dull, and long",0',
        'text,label\ra fine café,1\r"dull, and long",0\r',
        "Text;LABEL\na fine café;1,0\ndull, and long;0,0\n",
        "sep=;\ntext;label\na fine café;TRUE\ndull, and long;FALSE\n",
        " Text \t Label \na fine café\t Positive \ndull, and long\tneg\n",
        'text, label\na fine café, 1\n "dull, and long", 0\n',
        'label, text\n1, a fine café\n0, "dull, and long"\n',
        '"Reviews, May\n\nText\n,\ntext,label\n\na fine café,1\n,\n  \n"dull, and long",0\n,\n',
        "[Export] of reviews;;\n;;\n;text;label\n;a fine café;1\n;dull, and long;0\n",
        'text,label,,\na fine café,1,,\n"dull, and long",0\n',
        'text,label\na fine café,1,\n\ufefftext,label\n"dull, and long",0\n',
    ],
)
@pytest.mark.parametrize("name", ["data.csv", "data.tsv", "data.json"])
def test_a_file_as_people_save_it_reads_like_the_clean_one(content, name):
    assert read(saved(content, name)) == CLEAN


@pytest.mark.parametrize(
    "texts",
    [
        ['"It works," he said.', 'a 5" nail', "plain"],
        ['"An unclosed quote', "plain", "more"],
        ['"Wholly quoted"', 'he said "no"', "plain"],
        ['"Opens here', "plain", 'closes here"'],
    ],
)
def test_bare_quotes_in_a_tab_file_merge_drop_and_garble_nothing(texts):
    path = saved("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
    assert [text for text, _ in read(path)] == texts


def test_where_both_quotings_are_valid_and_differ_in_rows_it_warns_and_the_flag_decides(caplog):
    path = saved('text\tlabel\n"one\t0\ntwo"\t1\n')
    read(path)
    assert "1 rows with CSV quoting and 2 with quotes read as text" in caplog.text
    assert read(path, quoting="csv") == [("one\t0\ntwo", "POSITIVE")]
    assert read(path, quoting="none") == [('"one', "NEGATIVE"), ('two"', "POSITIVE")]


def test_one_bad_row_does_not_turn_a_quoted_tab_file_into_a_bare_one():
    path = saved('text\tlabel\n"say ""yes"""\t1\n"broken" quote\t0\n"say ""no"""\t0\n')
    with pytest.raises(InputError, match="line 3"):
        read(path)
    assert read(path, skip_bad_rows=True) == [('say "yes"', "POSITIVE"), ('say "no"', "NEGATIVE")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\n"two\nlines",1\ngood, cheap,1\n', r"line 4: the row has 3 cells, and the header has 2"),
        ("text,label\ngood,1\nbad\n", r"line 3: the row has 1 cell"),
        ('text,label\ngood,1\n"unclosed,1\nmore,0\n', r"(?s)line 3: .*not closed.*--quoting none"),
        ("text,label\ngood,1\ncaf\xe9,1\n".encode("cp1252"), r"(?s)line 3: is not UTF-8.*--encoding"),
        ("text,label\ngood,1\n".encode("utf-16"), r"(?s)line 1: is not UTF-8.*--encoding"),
        ("text,label\ngood,1\n".encode("utf-16-le"), r"(?s)line 1: is not UTF-8.*--encoding"),
        ("", "is empty"),
        ("text,label\n", "no rows"),
        ("good,1\nbad,0\n", r"(?s)no column for the text.*no header"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line_and_the_cause(content, message):
    with pytest.raises(InputError, match=f"(?s)data.txt.*{message.removeprefix('(?s)')}"):
        read(saved(content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_named(encoding):
    assert read(saved("text;label\na fine café;1\ndull, and long;0\n".encode(encoding)), encoding=encoding) == CLEAN


def test_columns_by_number_read_a_file_without_a_header():
    assert read(saved("1\ta fine café\n0\tdull, and long\n"), columns="text=2,label=1") == CLEAN


def test_in_a_single_column_a_comma_is_text():
    assert read(saved('text\ngood, cheap\n"Wow," she said\n')) == [("good, cheap", None), ('"Wow," she said', None)]


def test_text_stays_text_and_ids_stay_as_given():
    found = examples(saved("id,text\n007,NA\n1e5,null\n1.10,007\n007,1e5\n"))
    assert [(e.id, *e.texts) for e in found] == [("007", "NA"), ("1e5", "null"), ("1.10", "007"), ("007", "1e5")]


def test_a_column_wrapped_throughout_as_bytes_is_unwrapped_and_the_run_says_so(caplog):
    wrapped = "text\tlabel\n" + "".join(f"{text.encode()}\t1\n" for text in ["café", "it's", "a 'b' \"c\""])
    assert [text for text, _ in read(saved(wrapped))] == ["café", "it's", "a 'b' \"c\""]
    assert "unwrapped" in caplog.text
    assert read(saved("text\tlabel\nb'one'\t1\ntwo\t1\n"))[0][0] == "b'one'"


def test_a_long_cell_is_read_and_a_row_past_the_limit_refused():
    assert len(read(saved("text,label\n" + "a" * 1_000_000 + ",1\n"))[0][0]) == 1_000_000
    with pytest.raises(InputError, match="line 2: the row is longer than the limit"):
        read(saved("text,label\n" + "a" * 2**24 + ",1\n"))


@pytest.mark.parametrize(
    "content",
    ["ticket,topic\ngood,comment\nslow,bug\n", 'ticket,topic\n"it says\n\nmessage\n",bug\n'],
)
def test_a_data_row_is_not_taken_for_the_header_of_a_file_whose_own_is_unusual(content):
    with pytest.raises(InputError, match="no column for the text among: ticket, topic"):
        read(saved(content))


def test_a_data_row_that_names_more_columns_than_the_header_stays_data():
    assert [text for text, _ in read(saved("message,topic\nslow,bug\nid,question\n"))] == ["slow", "id"]


def test_a_header_inside_a_quoted_cell_stays_text():
    assert read(saved('text,note\n"see\nid,text,label\nhere",x\n'))[0][0] == "see\nid,text,label\nhere"


def test_a_heading_may_hold_a_line_break_or_a_comma():
    assert read(saved('text,"Gold\nlabel","Notes, misc"\n good,1,\n')) == [(" good", "POSITIVE")]


def test_skipping_a_row_with_an_unclosed_quote_loses_no_other(caplog):
    path = saved('text,label\ngood,1\n"unclosed,1\n' + "fine,1\n" * 100 + "odd,7\n")
    assert len(read(path, skip_bad_rows=True)) == 101
    assert "2 rows skipped as bad: line 3, 104" in caplog.text


def test_a_text_that_spills_under_an_unnamed_column_is_a_bad_row():
    with pytest.raises(InputError, match="line 2: the row has 3 cells, and the header has 2"):
        read(saved("label,text,\n1,good, but slow\n"))
