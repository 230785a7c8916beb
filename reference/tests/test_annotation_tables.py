import math
import pickle
import sys

import pytest
import soundfile

from audioref import ClipDataset
from audioref.datasets.tables import read_table

CLEAN = "fn,pos,label\na.wav,3.2,moan\nb.wav,1250.5,\n"
ROWS = [("a.wav", 3.2, "moan", 0), ("b.wav", 1250.5, "", 1)]
RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_table(tmp_path / "t.txt", **options))

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "# columns: fn, pos, label\n" + CLEAN,
        CLEAN + "# c.wav,2,whup\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", "\r\n") + "\x1a",
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        *[CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")],
        "sep=;\nFile name;POS;Label\na.wav;3,2;moan\n;;\nb.wav;1.250,5\n",
        'Whales, 2024\nlabel\n\n"FN", "Pos", "label"\n"a.wav", "3.2", "moan"\n\nb.wav,"1,250.5",\n',
        ",label,pos,filename\n7,moan,3.2e0,a.wav\n9,,1 250.5 s,b.wav\n",
        "fn,pos,label\na.wav,３．２,moan\n# second day\nfn,pos,label\nb.wav,1250.5,\nTotal,1253.7,\n```\n",
        'fn,pos,label,note\na.wav,3.2,moan,"two\nlines, 2 whales"\nb.wav,1250.5\n',
        'fn\tpos\tlabel\tnote\na.wav\t3.2\tmoan\t"two\nlines"\nb.wav\t1250.5\t\t"a\ttab"\n',
    ],
)
def test_a_table_saved_another_way_gives_the_clean_rows(read, content):
    assert read(content) == ROWS


def test_names_and_labels_stay_text(read):
    rows = read("fn,pos,label\n#1.wav,1,NA\n007,2,01\nsite\\x.wav,3,é\nTotal,4,song\n")
    expected = [("#1.wav", "NA"), ("007", "01"), ("site/x.wav", "é"), ("Total", "song")]
    assert [(row.file, row.label) for row in rows] == expected


@pytest.mark.parametrize(
    ("encoding", "label"), [("cp1252", "Mésange"), ("cp1251", "Синица"), ("gbk", "麻雀"), ("shift_jis", "雀")]
)
def test_an_encoding_other_than_unicode_is_never_guessed(read, encoding, label):
    content = f"fn,pos,label\na.wav,1,{label}".encode(encoding)
    with pytest.raises(ValueError, match=r"t\.txt, line 2 is not Unicode text.*encoding='cp1252'"):
        read(content)
    assert read(content, encoding=encoding)[0].label == label
    with pytest.raises(ValueError, match="encoding must name a text encoding, got 'nope'"):
        read(CLEAN, encoding="nope")


@pytest.mark.parametrize(
    ("delimiter", "cells", "decimal", "first"),
    [
        ("\t", ["1.250"], None, 1.25),
        (";", ["1,250"], None, 1.25),
        (";", ["1.250", "0,5"], None, 1250),
        (";", ["1.250", "0.500"], None, 1.25),
        ("\t", ["1,250", "1234,567"], None, 1.25),
        ("\t", ["1,250"], ".", 1250),
        ("\t", ["1,250"], ",", 1.25),
        ("\t", ["1,250,000"], None, 1250000),
        ("\t", [",5"], None, 0.5),
    ],
)
def test_a_number_with_two_readings_follows_the_option_the_table_or_custom(read, delimiter, cells, decimal, first):
    content = "\n".join(f"fn{delimiter}{cell}" for cell in ["pos", *cells])
    assert read(content, decimal=decimal)[0].position == first


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (" \n", {}, " is empty"),
        (b"PK\x03\x04\0\xa0", {}, ", line 1 is not Unicode text. A workbook.* must be saved as CSV"),
        (b"RIFF\1\1\0\0WAVE", {}, " is not text: it holds NUL bytes"),
        ("fn,pos,label\na.wav,1," + "x" * 200_000, {}, ", line 2: a cell is too long"),
        ("fn,time,label\na.wav,1,pos\nb.wav,2,3", {}, r" has no column 'pos' \(its columns: 'fn', 'time'"),
        ("label,fn,pos\n#1,a.wav,1\nx,a.wav,2", {}, ", line 2: '#1' could begin a row or a comment"),
        ("id,fn,pos\n1,a.wav,1\n#2,a.wav,2", {}, ", line 3: '#2' could begin a row or a comment"),
        ("label,pos\nx,1\n# y,2", {}, ", line 3: '# y' could begin a row or a comment"),
        ("label,pos\nx,1\ny,2\nTotal,3", {}, ", line 4: 'Total' could begin a row or a sum"),
        ("fn,pos,Begin Time (s),End Time (s)\na.wav,1,4,6", {}, ", line 2: pos is 1, outside the selection"),
        (f"{RAVEN}\tBegin File\n1\tW\t1\t2\ta\n2\tW\t14\t15\tb", {}, ", line 3 names a second file.*File Offset"),
        ("fn,time\na.wav,1", {}, r" has no column 'pos' \(its columns: 'fn', 'time'\)"),
        ("Title\npath;time\na.wav;1", {}, r" has no column 'pos' \(its columns: 'path', 'time'\)"),
        ("id,time,path\n1,2.5,a.wav", {"recording": "a.wav"}, " has no column 'pos'"),
        ("path,pos\na.wav,1", {}, " has no column 'fn' or 'filename' .*; or pass recording="),
        ("fn,pos\na.wav,1", {"needs_labels": True}, " has no column 'label'.*label_column="),
        (CLEAN, {"label_column": "call"}, " has no column 'call'"),
        (CLEAN, {"recording": "c.wav"}, " names 2 files, so recording='c.wav' can't apply"),
        ("pos,fn\n#DIV/0!,a.wav", {}, ", line 2: pos must be a number of seconds, got '#DIV/0!'"),
        ("fn,pos,pos\na.wav,1,2", {}, " has 2 columns named 'pos'"),
        ("fn,pos\n\na.wav,1:02", {}, ", line 3: pos must be a number of seconds, got '1:02'"),
        ("fn\tpos\na.wav\t1,250", {}, ", line 2: pos '1,250' could be 1250 or 1.25 seconds; pass decimal="),
        ("fn;pos\na.wav;1.250", {}, ", line 2: pos '1.250' could be 1.25 or 1250 seconds"),
        ("fn;pos\na;1,250\nb;0.5\nc;0,5", {}, ", line 2: pos '1,250' could be"),
        ("fn,pos\na.wav,0.5", {"decimal": ","}, ", line 2: pos is '0.5', which doesn't fit decimal=','"),
        ("fn,pos,label\na.wav,3,2,", {}, ", line 2 has 4 cells .* header 3; if 3,2 is one number, quote it"),
        ("fn,pos,label\na.wav,3,moan,low", {}, ", line 2 has 4 cells .* quote cells that hold one"),
        ('fn,pos,label\na.wav,1,"moan\nb.wav,2,\n', {}, r', line 2: a quotation mark \("\) is not closed'),
        ("1.5\t2.5\tSP", {}, " names no recording; pass recording="),
        ("1.5\toops\tSP\n\\\t1\t2\n3\t4\tSP", {}, r", line 1: End Time \(s\) must be a number of seconds"),
        (f"{RAVEN}\n1\tWaveform\t1\t2", {}, " has no column 'Begin File'"),
        (f"{RAVEN}\n1\tWaveform\t2\t1", {}, r", line 2: the selection ends at 1 s, before it begins \(2\)"),
        ("Selection\tBegin Time (s)\n1\t2", {}, r" has no column 'End Time \(s\)'"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=rf"t\.txt{message}"):
        read(content, **options)


def test_raven_gives_one_row_per_selection_at_its_offset_in_its_file(read):
    content = (
        f"{RAVEN}\tBegin File\tFile Offset (s)\tSpecies\n"
        "1\tWaveform 1\t1\t2\ta.wav\t1\n"
        "1\tSpectrogram 1\t1\t2\ta.wav\t1\tWOTH\n"
        "2\tWaveform 1\t64\t65\tb.wav\t4\tEATO\n"
        "2\tSpectrogram 1\t64\t65\tb.wav\t4\tEATO\n"
        "3\tWaveform 1\t64\t65\tb.wav\t4\tLOWA\n"
        "1\tWaveform 1\t1\t2\tc.wav\t1\n"
    )
    expected = [("a.wav", 1.5, "WOTH", 0), ("b.wav", 4.5, "EATO", 1), ("b.wav", 4.5, "LOWA", 2), ("c.wav", 1.5, "", 3)]
    assert read(content) == expected


def test_raven_paths_from_another_machine_give_their_names(read):
    rows = "1\tW\t1\t2\t1\tC:\\field\\a.wav\tx\n2\tW\t3\t5\t3\t/no/such/b.wav\ty\n"
    content = f"{RAVEN}\tFile Offset (s)\tBegin Path\tCall\n{rows}"
    assert read(content, label_column="call") == [("a.wav", 1.5, "x", 0), ("b.wav", 4, "y", 1)]


def test_a_column_named_pos_never_overrides_ravens_times(read):
    assert read(f"Pos\t{RAVEN}\nnoun\t1\tW\t4\t6", recording="r")[0].position == 5
    assert read("fn,pos,Begin Time (s),End Time (s)\na.wav,4.5,4,6")[0].position == 4.5


@pytest.mark.parametrize("joint", ["", f"{RAVEN}\tChannel\tSpecies\n"])
@pytest.mark.parametrize("views", [["Spectrogram 1"], ["Waveform 1", "Spectrogram 1"]])
@pytest.mark.parametrize(("channel", "species"), [(1, "WOTH"), (1, "BCCH"), (2, "WOTH")])
def test_joined_raven_tables_keep_every_selection(read, joint, views, channel, species):
    first = f"{RAVEN}\tChannel\tSpecies\n1\tSpectrogram 1\t0\t3\t1\tWOTH\n"
    second = "".join(f"1\t{view}\t0\t3\t{channel}\t{species}\n" for view in views)
    rows = read(first + joint + second, recording="r", needs_labels=True, needs_channels=True)
    assert [row.label for row in rows] == ["WOTH", species]


def test_views_of_one_selection_must_agree_on_a_label_that_is_needed(read):
    content = f"{RAVEN}\tSpecies\n1\tWaveform 1\t1\t2\tWOTH\n1\tSpectrogram 1\t1\t2\tBCCH\n"
    assert len(read(content, recording="r")) == 1
    with pytest.raises(ValueError, match="line 3 labels a selection 'BCCH', and another of its views 'WOTH'"):
        read(content, recording="r", needs_labels=True)


@pytest.mark.parametrize("label", ["total", "Grand Total", "#"])
def test_a_label_that_looks_like_a_remark_is_data(read, label):
    rows = read(
        f"label,pos,score\nthe,1,0.9\n{label},1.4,0.8\nis,2,0.9\n# checked, all, of, them\nTotal,,2.6", recording="r"
    )
    assert [row.label for row in rows] == ["the", label, "is"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["кит", "鳥の声", "ðɪs ˈɐ", "§§ °±²³ ¿ÀÉ", "🐦", "coding: latin-1 é"])
@pytest.mark.parametrize("padding", ["", " "])
def test_valid_utf8_is_never_taken_for_another_encoding(read, label, padding):
    assert read(f"1\t2\t{label}{padding}", recording="r")[0].label == label


@pytest.mark.parametrize("label", ["pos, label", "fn;pos;label", "Selection|label", "pos"])
def test_a_label_is_never_taken_for_the_header(read, label):
    assert read(f"1\t3\t{label}\n4\t6\t{label}\n", recording="r") == [("r", 2, label, 0), ("r", 5, label, 1)]


def test_rows_that_were_commented_out_are_left_out(read, tmp_path):
    assert read("id,fn,pos\n1,a.wav,1\n# 2,missing.wav,2\n") == [("a.wav", 1, "", 0)]
    assert len(read("id,fn,pos\n#1,a.wav,1\n#2,b.wav,2\n")) == 2
    (tmp_path / "b.wav").touch()
    (tmp_path / "#c.wav").touch()
    assert read("fn,pos\n#b.wav,1\n#c.wav,2\n", audio_root=tmp_path) == [("#c.wav", 2, "", 0)]
    (tmp_path / "# d.wav").touch()
    assert read("pos,fn\n#1,b.wav\n2,# d.wav\n", audio_root=tmp_path) == [("# d.wav", 2, "", 0)]
    assert read("fn,pos\n# b.wav,1\n# d.wav,2\n", audio_root=tmp_path) == [("# d.wav", 2, "", 0)]


def test_species_stands_in_for_a_blank_annotation_unless_the_two_differ(read):
    def labels(*rows):
        lines = [f"{number}\tW\t1\t2\t{row}" for number, row in enumerate(rows)]
        content = "\n".join([f"{RAVEN}\tAnnotation\tSpecies", *lines])
        return [row.label for row in read(content, recording="r", needs_labels=True)]

    assert labels("\tWOTH", "\tEATO") == labels("\tWOTH", "EATO\t") == ["WOTH", "EATO"]
    assert labels("song\tWOTH") == ["song"]
    with pytest.raises(ValueError, match=r"line 3 has a Species but no Annotation.*label_column="):
        labels("faint\tWOTH", "\tEATO")


@pytest.mark.parametrize("with_names", [False, True])
def test_raven_paths_count_by_their_longest_tail_and_never_become_one_file(read, tmp_path, with_names):
    for name in ("siteA/0500.wav", "siteB/0500.wav", "0500.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    header, name = ("\tBegin File", "\t0500.wav") if with_names else ("", "")
    rows = [f"1\tW\t1\t2\t1\tD:\\2024\\{site}\\0500.wav{name}" for site in ("siteA", "siteB")]
    content = "\n".join([f"{RAVEN}\tFile Offset (s)\tBegin Path{header}", *rows])
    assert [row.file for row in read(content, audio_root=tmp_path)] == ["siteA/0500.wav", "siteB/0500.wav"]
    with pytest.raises(ValueError, match=r"t.txt: .*siteA.* and .*siteB.* would both be read from '0500.wav'"):
        read(content, audio_root=tmp_path / "siteA")
    with pytest.raises(ValueError, match="names 2 files"):
        read(content, recording="r")


def test_ravens_channel_is_read_unless_one_is_chosen(tmp_path):
    def levels(channels, **options):
        table = {"Begin Time (s)": [0] * 2, "End Time (s)": [1] * 2, "Channel": channels}
        clips = ClipDataset(table, tmp_path, 8000, 1, recording="r.wav", standardize=False, **options)
        return [clips[index][0][0].item() for index in range(2)]

    soundfile.write(tmp_path / "r.wav", [[0.25, 0.5]] * 8000, 8000)
    assert levels(["2", ""]) == [0.5, 0.25]
    assert levels([2, 1], channel=0) == levels([0, 0]) == [0.25, 0.25]
    with pytest.raises(ValueError, match="row 0: Channel must count from 1, got 0; or pass channel="):
        levels([0, 1])


def test_a_named_recording_replaces_a_tables_only_file(read):
    assert read(f"{RAVEN}\tBegin File\n1\tW\t1\t2\told.wav", recording="new.flac")[0].file == "new.flac"


@pytest.mark.parametrize("title", ["", "Spinetail\n"])
def test_audacity_labels_skip_frequencies_and_keep_quotes(read, title):
    content = f'{title}0,5\t1,5\tlabel\n\\\t100,0\t200,0\n2\t2\t"\n3\t4\t"\n5\t6\n'
    expected = [("r.wav", 1, "label", 0), ("r.wav", 2, '"', 1), ("r.wav", 3.5, '"', 2), ("r.wav", 5.5, "", 3)]
    assert read(content, recording="r.wav") == expected


def test_dataframes_keep_their_ids_and_numeric_labels():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"FN": ["a", "b"], "pos": ["1,5", pd.NA], "label": [3, None]}, index=["x", "y"])
    table = pickle.loads(pickle.dumps(read_table(frame)))
    assert table[0] == ("a", 1.5, 3, "x")
    assert math.isnan(table[1].position)
    assert math.isnan(table[1].label)
    assert (table.incomplete_rows(), table.describe(1)) == ([1], "the DataFrame, row 'y'")
    raven = pd.DataFrame({"Selection": [1, 1, 2], "Begin Time (s)": [1, 1, 4], "End Time (s)": [2, 2, 6]})
    assert list(read_table(raven, recording="r")) == [("r", 1.5, "", 0), ("r", 5, "", 2)]


def test_a_dict_must_hold_equal_columns_of_usable_values():
    with pytest.raises(ValueError, match=r"equally long, got \{'fn': 1, 'pos': 2\}"):
        read_table({"fn": ["a"], "pos": [1, 2]})
    with pytest.raises(TypeError, match=r"table\['fn'\] must be a column of values, got 'a'"):
        read_table({"fn": "a", "pos": [1]})
    with pytest.raises(ValueError, match="the table, row 1: pos must be a number of seconds, got True"):
        read_table({"fn": ["a", "b"], "pos": [1, True]})


def test_a_table_holds_no_object_per_row():
    before = sys.getallocatedblocks()
    table = read_table({"fn": [f"{i}.wav" for i in range(20000)], "pos": range(20000), "label": range(20000)})
    assert sys.getallocatedblocks() - before < 2000
    assert table[-1] == ("19999.wav", 19999, 19999, 19999)


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("audacity_spinetail.txt", 18, [((0.101385 + 0.367520) / 2, "SP")]),
        ("raven_annotation.selections.txt", 1, [((1.897648165999982 + 4.110570810999974) / 2, "CSWA")]),
        ("raven_species.selections.txt", 10, [((1.897648165999982 + 4.110570810999974) / 2, "WOTH")]),
        ("raven_empty.selections.txt", 0, []),
    ],
)
def test_real_tables_give_their_known_rows(shared_data, name, rows, first):
    table = list(read_table(shared_data / "tables" / name, recording="r.wav", needs_labels=True))
    assert (len(table), [(row.position, row.label) for row in table[:1]]) == (rows, first)


@pytest.mark.parametrize("label", [0, -1, 2**31, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**30])
def test_integer_labels_of_any_size_come_back_exactly(label):
    found = read_table({"fn": ["a.wav"] * 2, "pos": [1, 2], "label": [1, label]})[1].label
    assert (found, type(found)) == (label, int)


@pytest.mark.parametrize("first", [1000, 2**63 - 3000, 0.5])
def test_a_table_holds_no_object_per_numeric_label(first):
    def table():
        return read_table({"fn": ["a.wav"] * 3000, "pos": [1] * 3000, "label": [first + i for i in range(3000)]})

    table()  # whatever a first call imports or caches
    before = sys.getallocatedblocks()
    kept = table()
    assert sys.getallocatedblocks() - before < 1000
    assert kept[-1].label == first + 2999


def test_a_quoted_header_is_no_row_where_a_label_holds_a_stray_quotation_mark(read):
    assert read('"fn"\t"pos"\t"label"\na.wav\t3.2\t5" gull\n') == [("a.wav", 3.2, '5" gull', 0)]
