"""Users' own files, as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import subprocess
import sys
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recnb
from recnb.data.files import archives, reader
from recnb.errors import InputError, NotTestable, TooLarge

pytestmark = pytest.mark.filterwarnings("ignore:.*load_merged_cells:DeprecationWarning")

ROWS = [["196", "007", 4.5], ["196", "7", 0.0], ["22", "NA", -10.0], ["22", "034545104X", 10.0]]
PLAIN = "196,007,4.5\n196,7,0\n22,NA,-10\n22,034545104X,10\n"
HEADED = "user,item,rating\n" + PLAIN
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])


@pytest.fixture
def load(tmp_path):
    """Writes a folder, with `ratings_csv=` for ratings.csv and so on, and loads it."""

    def write_and_load(options=None, **files):
        for name, content in files.items():
            raw = content if isinstance(content, bytes) else content.encode()
            (tmp_path / name.replace("_", ".")).write_bytes(raw)
        return recnb.load(tmp_path, **options or {})

    return write_and_load


@pytest.fixture
def settle(load):
    """Expects a refusal, pastes the dataset.toml that it prints, and loads the folder again."""

    def refused_then_loaded(message, **files):
        with pytest.raises(InputError, match=message) as caught:
            load(**files)
        return load(dataset_toml=pasted(caught.value))

    return refused_then_loaded


def pasted(error):
    return str(error)[str(error).index("# dataset.toml") :]


def rows(data):
    return data.ratings[["user", "item", "rating"]].to_numpy().tolist()


def tags(data):
    return data.tags[["column", "tag", "count", "row"]].to_numpy().tolist()


def members(data, name):
    names, matrix = data.decompositions[name]
    return {(data.items[i], names[j]) for i, j in zip(*matrix.nonzero(), strict=True)}


def links(data):
    return {(data.users[i], data.users[j]) for i, j in zip(*data.trust.nonzero(), strict=True)}


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "::", "|", "   ", ", ", " \t"])
@pytest.mark.parametrize("content", [PLAIN, HEADED])
def test_any_separator_with_or_without_a_header(load, content, separator):
    data = load(ratings_txt=content.replace(",", separator))
    assert rows(data) == ROWS
    assert data.scale == (-10, 10) and data.matrix.nnz == 4


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + PLAIN,
        "\ufeff" + HEADED,
        HEADED.replace("\n", "\r\n"),
        HEADED.replace("\n", "\r"),
        HEADED.rstrip(),
        "\n\n" + HEADED.replace("\n22", "\n   \n22") + ",,\n\n",
        PLAIN.replace("\n", ",\n"),
        "user,item,rating\n" + PLAIN.replace("\n", ",\n"),
        "Report,,\n,,\n" + HEADED,
        "# Exported: 2024-05-01\n# by user and item\n" + PLAIN,
        "# user item rating\n" + PLAIN.replace(",", " "),
        "sep=,\n" + PLAIN,
        "```csv\n" + HEADED + "```\n",
        HEADED.replace("\n22,NA", "\nuser,item,rating\n22,NA"),
        HEADED.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", " ").replace(".", ","),
        HEADED.replace("4.5", "４.５").replace("-", "\u2212"),
        FRAME.to_csv(),
        FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
        FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
        FRAME.assign(t=881250949)[["user", "item", "t", "rating"]].to_csv(
            index=False, header=False
        ),
        FRAME.assign(t=1, title="x")
        .rename(columns={"user": "USERID", "item": "Movie Id", "t": "timestamp"})
        .iloc[:, ::-1]
        .to_csv(index=False),
    ],
)
def test_the_same_ratings_saved_another_way(load, content):
    data = load(ratings_csv=content)
    assert rows(data) == ROWS and data.shape == (2, 4)


@pytest.mark.parametrize(
    ("encoding", "shown", "name"),
    [
        ("utf-8", "utf-8", "Νίκος ✅"),
        ("utf-8", "utf-8", "é"),
        ("cp1252", "cp1252", "Amélie"),
        ("gbk", "gb18030", "挪威的森林"),
        ("utf-16", "utf-16", "挪威的森林"),
        ("utf-16-le", "utf-16-le", "plain"),
    ],
)
def test_the_encoding_is_found_and_shown(load, encoding, shown, name):
    data = load(ratings_csv=(HEADED + f"22,{name},3\n").encode(encoding))
    assert rows(data) == [*ROWS, ["22", name, 3]]
    assert shown in data.notes[0]


def test_the_encoding_can_be_given(load):
    content = (HEADED + "22,Война,3\n").encode("cp1251")
    assert load({"encoding": "cp1251"}, ratings_csv=content).items[-1] == "Война"
    for wrong in ("utf-8", "no-such-encoding"):
        with pytest.raises(InputError, match=f"ratings.csv cannot be read as {wrong}"):
            load({"encoding": wrong})


def test_spreadsheets_parquet_gzip_and_frames(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame({"About": ["these ratings"] * 9}).to_excel(book, sheet_name="Cover")
        FRAME.astype({"user": int}).to_excel(book, index=False, startrow=2, startcol=1)
    FRAME.to_excel(tmp_path / "bare.xlsx", index=False, header=False)
    FRAME.to_parquet(tmp_path / "r.parquet")
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(HEADED.encode()))
    frames = [FRAME, pd.DataFrame(ROWS), FRAME.astype({"user": float}), FRAME.astype("category")]
    found = [recnb.read(source) for source in [*tmp_path.iterdir(), *frames]]
    assert [rows(data) for data in found] == [ROWS] * 8
    assert len({data.fingerprint for data in found}) == 1


def test_a_frame_is_neither_changed_nor_shared():
    frame = FRAME.copy()
    data = recnb.read(frame)
    pd.testing.assert_frame_equal(frame, FRAME)
    frame.loc[0, "rating"] = 1
    assert data.values[0] == 4.5


IDS = st.text('ab07 ,;"\té书', min_size=1, max_size=4).map(str.strip).filter(bool)


@settings(max_examples=30, deadline=None)
@given(
    st.dictionaries(st.tuples(IDS, IDS), st.integers(-20, 20), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, ratings, separator):
    expected = [[user, item, value / 2] for (user, item), value in ratings.items()]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([["user", "item", "rating"], *expected])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(buffer.getvalue().encode())
    assert rows(recnb.read(path)) == expected


@pytest.mark.parametrize(
    "content",
    ["u,i,5\nv,j,3\n", "ann,book\nann,film\n", "user1,item1\nuser2,item2\n", "#1,a\n#2,b\n"],
)
def test_a_real_first_row_is_kept(load, content):
    assert len(load(ratings_csv=content)) == 2


def test_users_named_like_a_header_are_kept(load):
    data = load(ratings_csv="user1,a,1\nuser2,a,2\n", trust_csv="user1,user2\nuser2,user1\n")
    assert links(data) == {("user1", "user2"), ("user2", "user1")}


@pytest.mark.parametrize(
    "content",
    ["1,a\n2,b\n", "1,a,881250949\n2,b,881250950\n", "user,item,year\n1,a,1999\n2,b,2001\n"],
)
def test_no_rating_column_means_one_class(load, content):
    data = load(ratings_csv=content)
    assert data.one_class and rows(data) == [["1", "a", 1], ["2", "b", 1]]


def test_unknown_names_are_listed_and_can_be_mapped(load):
    names = {"kunde": "user", "artikel": "item", "note": "rating"}
    with pytest.raises(InputError, match="'kunde', 'artikel', 'note'.*columns={'kunde': 'user'"):
        load(ratings_csv="kunde,artikel,note\n" + PLAIN)
    assert rows(load({"columns": names})) == ROWS
    with pytest.raises(InputError, match="columns={'note': 'rating'}"):
        load(ratings_csv="user,item,note\n" + PLAIN)
    assert load({"columns": {"note": None}}).one_class
    with pytest.raises(InputError, match="maps your names to ours"):
        load({"columns": {"rating": "note"}})


def test_the_last_of_a_repeated_pair_counts(load):
    data = load(ratings_csv="1,a,1\n2,a,2\n1,a,5\n 1 ,a,4\n")
    assert rows(data) == [["2", "a", 2], ["1", "a", 4]]
    assert "dropped 2 repeat(s)" in " ".join(data.notes)


def test_pairs_past_32_bits_are_not_confused():
    ids = np.arange(2**16 + 1)  # (65536, 0) and (0, 0) agree modulo 2**32
    frame = pd.DataFrame({"user": ids, "item": ids % 2**16})
    assert len(recnb.read(frame)) == len(ids)


def test_ids_that_look_alike_stay_apart_with_a_note(load):
    data = load(ratings_csv="Ann,caf\u00e9,1\nann,cafe\u0301,2\n")
    assert list(data.users) == ["Ann", "ann"] and list(data.items) == ["café"]
    assert "'Ann', 'ann'" in " ".join(data.notes)
    assert load(ratings_csv=PLAIN).user_rows(196) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADED + "\n5,b,good\n", "ratings.csv, line 7: the rating is 'good'; expected a number"),
        (HEADED + "5,b,\n", "line 6: the rating is empty"),
        (HEADED + "5,b\n", "line 6: the rating is empty"),
        (HEADED + '"5\n6",b,1\n5,b,inf\n', "line 8: the rating is 'inf'"),
        ("5,b,NaN\n" + PLAIN, "line 1: the rating is 'NaN'"),
        (HEADED + "Total,,4.5\n", "line 6: the item is empty.*totals"),
        (HEADED + "5,#N/A,3\n", "line 6: the item is '#N/A'"),
        (HEADED + "5,9.78E+12,3\n", "line 6: the item is '9.78E.12'.*spreadsheet"),
        ((HEADED + "5,Zoë,3\n").encode() + b"6,caf\xe9,1\n", "line 7: the byte 0xE9"),
        (HEADED + "5,b,3,5\n", "line 6: 4 cells where 3 were expected"),
        (HEADED + '5,"b,3\n6,c,4\n', "line 6: .* quotation mark"),
        ("1;a;1,200\n1;b;3\n", "line 1: the rating is '1,200'.*thousands"),
        ("1,a,3\n" + HEADED, "line 1: data above the header"),
        ("user,item,rating,Rating\n1,a,2,3\n", "two columns named 'rating'"),
        ("user,item,rating\n", "no rows"),
        ("", "no rows"),
        ("1\n2\n", "at least two columns"),
        ('{"user": 1, "item": 2}\n{"user": 1,\n', "line 2: expected JSON"),
        ("<!DOCTYPE html>\n<p>Sign in</p>\n", "web page"),
        (bytes(range(255, 0, -1)), "not text"),
    ],
)
def test_a_mistake_is_named(load, content, message):
    with pytest.raises(InputError, match=message):
        load(ratings_csv=content)


def test_wrong_sources_are_named(tmp_path):
    (tmp_path / "r.xlsx").write_text(HEADED)
    (tmp_path / "r.csv.gz").write_text(HEADED)
    for source, message in [
        (tmp_path / "missing.csv", "no ratings file"),
        (tmp_path, "recnb.load"),
        (tmp_path / "r.xlsx", "cannot be read"),
        (tmp_path / "r.csv.gz", "cannot be read"),
        (ROWS, "a path or a DataFrame"),
        (FRAME[:0], "no ratings"),
        (FRAME.assign(rating=[1, None, 2, 3]), "DataFrame, row 2: the rating is empty"),
    ]:
        with pytest.raises(InputError, match=message):
            recnb.read(source)


def test_a_whole_folder(load, tmp_path):
    data = load(
        Ratings_CSV="user,item,rating\nann,a,5\nbob,b,3\n",
        blocks_csv="a,Drama,genre\nb,drama.|War,genre\nnew,Drama,genre\na,1990s,decade\nb,,decade\n",
        tags_tsv="Tag\tItem\tUser\nslow\ta\tann\nslow\ta\tann\n1984\tb\t\n",
        summaries_csv='item,text\na,A spy, a car\nb,"Two\nlines, ""quoted"""\n',
        trust_txt="ann bob 1\nann bob 1\nbob bob 1\ncy ann 1\nbob ann -1\n",
        readme_md="",
    )
    assert data.name == tmp_path.name and len(data.checksums) == 5
    assert (list(data.users), list(data.items)) == (["ann", "bob", "cy"], ["a", "b", "new"])
    assert members(data, "genre") == {
        ("a", "Drama"),
        ("b", "Drama"),
        ("b", "War"),
        ("new", "Drama"),
    }
    assert members(data, "decade") == {("a", "1990s")}
    assert tags(data) == [[0, "slow", 2, 0], [1, "1984", 1, -1]]
    assert list(data.summaries) == ["A spy, a car", 'Two\nlines, "quoted"', ""]
    assert links(data) == {("ann", "bob"), ("cy", "ann")}
    notes = " ".join(data.notes)
    assert "Not read: readme.md" in notes and "1 self-loop" in notes and str(tmp_path) not in notes


def test_ids_that_were_floats_can_be_asked_for_as_floats(load):
    data = load(ratings_csv="0.0,a\n1.0,b\n")
    assert list(data.user_rows([0.0, "1.0", 0])) == [0, 1, 0]


def test_friends_that_pandas_saved_as_floats(load):
    data = load(ratings_csv=PLAIN, trust_csv="user,friend\n196,22.0\n22,\n")
    assert links(data) == {("196", "22")}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("blocks", "tt1,Drama\n"),
        ("tags", "tt1,slow\n"),
        ("summaries", "tt1,Text\n"),
        ("trust", "tt1,tt2\n"),
    ],
)
def test_a_side_file_that_matches_nothing_shows_an_id_from_each(load, name, content):
    with pytest.raises(InputError, match=f"{name} file.*'tt1'.*'(007|196)'"):
        load(ratings_csv=PLAIN, **{f"{name}_csv": content})


FLAGS = "|".join(["0", "0", "0", "0", "0", "1"] + ["0"] * 13)


@pytest.mark.parametrize(
    "files",
    [
        {
            "u_data": "9\t1\t4\t881250949\n",
            "u_item": f"1|Café, Le (1995)|01-Jan-1995||http://x|{FLAGS}\n".encode("latin-1"),
        },
        {
            "ratings_dat": "9::1::4::978300760\n",
            "movies_dat": "1::Café, Le (1995)::Comedy\n",
            "tags_dat": '9::1::"dry" wit::1215184630\n',
        },
        {
            "ratings_csv": "userId,movieId,rating,timestamp\n9,1,4.0,964982703\n",
            "movies_csv": 'movieId,title,genres\n1,"Café, Le (1995)",Comedy\n'
            "2,B,(no genres listed)\n",
            "tags_csv": 'userId,movieId,tag,timestamp\n9,1,"""dry"" wit",1445714994\n',
        },
    ],
)
def test_movielens_layouts(load, files):
    data = load(**files)
    assert rows(data) == [["9", "1", 4]] and data.titles[0] == "Café, Le (1995)"
    assert members(data, "genre") == {("1", "Comedy")}
    if len(files) == 3:
        assert tags(data) == [[0, '"dry" wit', 1, 0]]


def test_a_folder_needs_exactly_one_ratings_file(load, tmp_path):
    with pytest.raises(InputError, match="no ratings file.*scores.csv"):
        load(scores_csv=PLAIN)
    assert rows(load(ratings_csv=PLAIN, ratings_csv_bak="")) == ROWS
    with pytest.raises(InputError, match="name its folder"):
        recnb.load(tmp_path / "ratings.csv")
    with pytest.raises(InputError, match="ratings.csv, ratings.txt"):
        load(ratings_txt=PLAIN)


def lines(row, header=""):
    """Forty rows, of 8 users and 13 items; `row` is given the user, the item and its number."""
    return header + "".join(f"{row(k // 5 + 1, 100 + k * 7 % 13, k)}\n" for k in range(40))


def dates(data):
    return [str(time) for time in data.times.astype("datetime64[s]")]


@pytest.mark.parametrize("genres", [4, 1])  # a file sorted by genre starts with one alone
def test_six_columns_are_refused_with_the_lines_that_settle_them(settle, genres):
    content = lines(
        lambda u, i, k: f"{u},{i},{i % genres + 1},{900 + k},{k % 5 + 1},2012-03-{u:02}"
    )
    data = settle("0: '1', 1: '100', 2: '1', 3: '900', 4: '1', 5: '2012", ratings_txt=content)
    assert list(data.values) == [1, 2, 3, 4, 5] * 8 and dates(data)[-1] == "2012-03-08T00:00:00"
    assert members(data, "blocks") == {(str(i), str(i % genres + 1)) for i in range(100, 113)}


@pytest.mark.parametrize(
    "row",
    [
        lambda u, i, k: f"{u},{i},{4_000_000 + i % 3},pv,{1511544070 + k}",
        lambda u, i, k: f"{u}\t2010-10-19T23:55:27Z\t30.2359091\t-97.7951395\t{i}",
        lambda u, i, k: f"{u},2014-04-07T10:51:09.277Z,{i}",
        lambda u, i, k: f"{1433221332 + k},{u},{i}",
        lambda u, i, k: f"{u},{i},{2001 + k % 9}",
    ],
    ids=["category", "check-in", "date second", "time first", "year"],
)
def test_a_log_with_no_header_is_not_taken_for_ratings(settle, row):
    data = settle("cannot be told apart", ratings_csv=lines(row))
    assert data.one_class and data.shape == (8, 13) and data.items[0] == "100"
    assert len(data.times) == 40


def test_counts_of_plays_with_no_header_are_ratings(load):
    assert load(ratings_tsv=lines(lambda u, i, k: f"{u}\t{i}\t{k * 30 + 1}")).scale == (1, 1171)


@pytest.mark.parametrize(
    "files",
    [
        {"ratings_txt": "5 12 40 9\n6 9\n8 31 12\n"},
        {"ratings_txt": "user items\n5 12 40 9\n6 9\n8 31 12\n"},
        {"ratings_txt": "2 8 9\n3 4 5 6\n2 1 7\n4 1 2 3 4\n"},
        {"ratings_csv": 'user,item\nann,"4, 5"\nbob,"5, 6, 7"\n'},
        {"ratings_jsonl": '{"user": "ann", "items": [4, 5]}\n{"user": "bob", "items": [5]}\n'},
        {"ratings_csv": "user,Alien,Up,Jaws\nann,5,,3\nbob,,2,4\n"},
        {"ratings_txt": "1 0 1 1 0 0 0\n0 1 1 0 0 0 1\n1 1 0 0 1 0 0\n"},
        {"ratings_csv": PLAIN, "trust_txt": "196 22 5 6\n22 196\n5 6 22\n"},
        {"ratings_csv": PLAIN, "genres_csv": "item,War,Noir,Epic\n007,1,0,0\n7,0,1,1\n"},
    ],
)
def test_lists_and_matrices_are_pointed_to_their_recipes(load, files):
    with pytest.raises(InputError, match='looks like a (list|matrix).*"Other layouts"'):
        load(**files)


def test_columns_by_place(load):
    data = load({"columns": {0: "item", 1: "user"}}, ratings_csv="b7,ann,4\nb7,bob,2\n")
    assert rows(data) == [["ann", "b7", 4], ["bob", "b7", 2]]
    data = load(dataset_toml='[ratings]\ncolumns = { 0 = "item", 1 = "user", 2 = false }')
    assert rows(data) == [["ann", "b7", 1], ["bob", "b7", 1]]
    assert load({"columns": {0: "user"}}).users[0] == "b7"  # a keyword replaces the file's key


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('[ratings]\ncolumns = { 7 = "time" }', "7 in columns matches nothing"),
        ('[ratings]\ncolumns = { kunde = "user" }', "'kunde' in columns matches nothing"),
        ("[ratings]\nunrated = [-1]", "in unrated matches nothing"),
        ('[ratings]\nsheet = "one"', "sheet='one' matches nothing"),
        ("day_first = true", "day_first=True matches nothing"),
        ('[blocks]\njoined_by = ","', "matches nothing in a missing blocks file"),
        ("[ratings]\nunratd = []", "no option 'unratd'.*unrated"),
        ("[rating]\nunrated = []", r"no table \[rating\].*ratings"),
        ('[ratings]\nunrated = "none"', "unrated cannot be 'none'"),
        ('[ratings]\nfile = "gone.csv"', "no ratings file.*gone.csv"),
        ("[ratings]\nfile = false", "no ratings file"),
        ("[ratings", "cannot be read as TOML"),
    ],
)
def test_an_option_that_matches_nothing_is_an_error(load, settings, message):
    with pytest.raises(InputError, match=message):
        load(ratings_csv=HEADED, dataset_toml=settings)


def test_each_refusal_keeps_what_the_last_one_settled(load):
    scores = [-1, 7, 8, 9, 10]
    log = lines(lambda u, i, k: f"{u};{i};{scores[k % 5]}", "Χρήστης;item;my note\n")
    files = {"log_csv": log, "genres_csv": "item,genre\n107,Rap/Soul\n101,Soul\n"}
    for message in ("no ratings file", "no user column", "stands apart", "one block or several"):
        with pytest.raises(InputError, match=message) as caught:
            load(**files)
        files = {"dataset_toml": pasted(caught.value)}
    data = load(**files)
    assert len(data) == 32 and data.scale == (7, 10)
    assert members(data, "blocks") == {("107", "Rap"), ("107", "Soul"), ("101", "Soul")}


@pytest.mark.parametrize(
    ("header", "message", "scale"),
    [
        ("user,item,time_spent,note", "no rating column.*time_spent", (1, 5)),
        ("user,item,user_rating,rating", "'rating' and 'user_rating'", (1, 5)),
    ],
)
def test_an_unclear_rating_column_is_asked_about(settle, header, message, scale):
    content = lines(lambda u, i, k: f"{u},{i},{k % 5 + 1},x", header + "\n")
    assert settle(message, ratings_csv=content).scale == scale


@pytest.mark.parametrize(("yes", "no"), [("True", "False"), ("yes", "NO"), ("like", "dislike")])
def test_a_row_that_says_no_is_no_positive(load, yes, no):
    data = load(ratings_csv=f"user,item,liked\nann,a,{no}\nann,b,{yes}\nbob,c,{yes}\n")
    assert data.one_class and rows(data) == [["ann", "b", 1], ["bob", "c", 1]]


@pytest.mark.parametrize("lower", [0, -1])
def test_the_lower_of_two_values_is_a_dislike(load, lower):
    data = load(ratings_csv=lines(lambda u, i, k: f"{u},{i},{lower if k % 4 else 1}"))
    assert data.scale == (lower, 1) and (len(data), len(data.liked)) == (40, 10)


@pytest.mark.parametrize("value", [1, 5, 0])
def test_ratings_that_are_all_the_same_are_one_class(load, value):
    assert load(ratings_csv=lines(lambda u, i, k: f"{u},{i},{value}")).one_class


@pytest.mark.parametrize(
    "scores", [[-1, 6, 7, 8, 9], [0, 5, 6, 7, 8], [99, -3, 0.5, 2, 7], [0, 0, 3, 4, 5]]
)
def test_a_mark_for_no_rating_is_asked_about(load, settle, scores):
    content = lines(lambda u, i, k: f"{u},{i},{scores[k % 5]}")
    data = settle(rf"unrated = \[\].*unrated=\[{scores[0]}\]", ratings_csv=content)
    assert set(data.values) == set(scores) - {scores[0]}
    assert len(load({"unrated": []})) == 40


@pytest.mark.parametrize("scores", [[0, 1, 2, 3, 4], [-1, 0, 1, 2, 3], [0, 25, 50, 75, 100]])
def test_an_ordinary_lowest_value_is_a_rating(load, scores):
    assert len(load(ratings_csv=lines(lambda u, i, k: f"{u},{i},{scores[k % 5]}"))) == 40


@pytest.mark.parametrize(
    "written",
    [
        ("1704412800", "1708128000"),
        ("1704412800000", "1708128000000"),
        ("2024-01-05", "2024-02-17"),
        ("2024-01-05T01:00:00+01:00", "2024-02-17 00:00:00Z"),
        ("20240105", "20240217"),
        ("05.01.2024", "17.02.2024"),
        ("1/5/24", "2/17/24"),
        ("5 Jan 2024", "17 Feb 2024"),
        ("2024年1月5日", "2024年2月17日"),
    ],
)
@pytest.mark.parametrize("header", ["", "user,item,date\n"])
def test_dates_are_kept(load, header, written):
    data = load(ratings_csv="{}1,a,{}\n2,b,{}\n".format(header, *written))
    assert data.one_class and dates(data) == ["2024-01-05T00:00:00", "2024-02-17T00:00:00"]


def test_the_dates_of_spreadsheets_and_frames(tmp_path):
    frame = FRAME[:2].assign(date=[datetime(2024, 1, 5), datetime(2024, 2, 17, 12)])
    frame.to_excel(tmp_path / "r.xlsx", index=False)
    frame.to_parquet(tmp_path / "r.parquet")
    for source in (frame, frame.assign(date=[45296, 45339.5]), *tmp_path.iterdir()):
        assert dates(recnb.read(source)) == ["2024-01-05T00:00:00", "2024-02-17T12:00:00"]


def test_unclear_dates_stop_only_a_study_that_needs_them(load):
    data = load(ratings_csv="user,item,rating,date\n1,a,4,01/02/2024\n1,b,2,03/02/2024\n")
    assert len(data) == 2 and data.times is None
    with pytest.raises(NotTestable, match="line 2.*day and month cannot be told apart") as caught:
        data.require("times", "ByTime")
    assert dates(load(dataset_toml=pasted(caught.value)))[0] == "2024-02-01T00:00:00"
    assert dates(load({"day_first": False}))[0] == "2024-01-02T00:00:00"


@pytest.mark.parametrize("cell", ["", "soon", "2024-02-30"])
def test_one_bad_date_is_named(load, cell):
    data = load(ratings_csv=f"user,item,date\n1,a,2024-01-05\n1,b,{cell}\n")
    assert data.times is None and "line 3: the date is" in data.times_problem


def test_the_later_date_of_a_repeated_pair_counts(load):
    data = load(ratings_csv="1,a,5,2024-03-01\n1,a,2,2023-03-01\n2,a,1,2020-01-01\n")
    assert rows(data) == [["1", "a", 5], ["2", "a", 1]]


def test_a_split_of_the_users_own(load, tmp_path):
    data = load(train_csv=HEADED, test_tsv="22\t7\t3\nnew\t007\t1\n")
    assert rows(data)[4:] == [["22", "7", 3], ["new", "007", 1]]
    assert list(data.given_test) == [False] * 4 + [True] * 2
    given = recnb.read(tmp_path / "train.csv", test=tmp_path / "test.tsv")
    assert given.fingerprint == data.fingerprint
    with pytest.raises(InputError, match="2 pair.*both.*user '196' with item '7'"):
        load(test_tsv="22\t7\t3\n196\t7\t1\n22\tNA\t1\n")
    with pytest.raises(InputError, match="train.csv has ratings and test.tsv has none"):
        load(test_tsv="22\t7\n")


def test_a_split_under_other_names(settle):
    data = settle("no ratings file", u1_base=PLAIN, u1_test="22,7,3\n")
    assert data.given_test.sum() == 1


def test_json_lines_and_archives(tmp_path):
    records = [dict(zip(["user_id", "asin", "overall"], row, strict=True)) for row in ROWS]
    (tmp_path / "one").mkdir()
    (tmp_path / "one" / "README").write_text("About these ratings")
    (tmp_path / "one" / "r.csv").write_text(HEADED)
    files = {
        "r.jsonl": "\n".join(json.dumps(each | {"text": "a\nb"}) for each in records).encode(),
        "r.json": json.dumps(records, indent=1).encode(),
        "r.csv.GZ": gzip.compress(HEADED.encode()),
        "r.csv.xz": lzma.compress(HEADED.encode()),
        "r.csv.bz2": bz2.compress(HEADED.encode()),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    packed = [shutil.make_archive(tmp_path / "r", way, tmp_path, "one") for way in ("zip", "gztar")]
    for path in [*packed, *(tmp_path / name for name in files)]:
        assert rows(recnb.read(path)) == ROWS, path
    (tmp_path / "one" / "more.csv").write_text(HEADED)
    with pytest.raises(InputError, match="should pack one table"):
        recnb.read(shutil.make_archive(tmp_path / "two", "zip", tmp_path, "one"))


@pytest.mark.parametrize("way", ["zip", "xztar"])
def test_the_size_limit_holds_for_what_an_archive_unpacks_to(tmp_path, monkeypatch, way):
    (tmp_path / "r.csv").write_text(PLAIN * 1000)
    monkeypatch.setattr(archives, "MOST_BYTES", 10_000)
    with pytest.raises(TooLarge, match="past the limit"):
        recnb.read(shutil.make_archive(tmp_path / "packed", way, tmp_path, "r.csv"))


def test_netflixs_layout(load):
    data = load(ratings_txt="1:\n44,3,2005-09-06\n82,5,2005-05-13\n2:\n44,4,2005-09-05\n")
    assert rows(data) == [["44", "1", 3], ["82", "1", 5], ["44", "2", 4]]


@pytest.mark.parametrize(
    "cells",
    [
        ["War, Noir", "Noir"],
        ["War;Noir", "Noir"],
        ["['War', 'Noir']", "['Noir']"],
        ['[{"id": 1, "name": "War"}, {"id": 2, "name": "Noir"}]', '[{"id": 2, "name": "Noir"}]'],
        [["War", "Noir"], ["Noir"]],
    ],
)
def test_several_blocks_or_tags_in_a_cell(cells):
    side = pd.DataFrame({"item": ["007", "7"], "genres": cells, "tags": cells})
    data = recnb.read(FRAME, blocks=side, tags=side)
    assert members(data, "blocks") == {("007", "War"), ("007", "Noir"), ("7", "Noir")}
    assert [tag[:2] for tag in tags(data)] == [[0, "War"], [0, "Noir"], [1, "Noir"]]


def test_a_name_that_may_hold_the_separator_is_asked_about(load):
    blocks = 'item,category\n007,"Health, Mind & Body"\n7,Health\n'
    with pytest.raises(InputError, match="joined_by"):
        load(ratings_csv=PLAIN, blocks_csv=blocks)
    data = load(dataset_toml='[blocks]\njoined_by = ""')
    assert members(data, "blocks") == {("007", "Health, Mind & Body"), ("7", "Health")}


def test_several_friends_in_a_cell_and_none(load):
    data = load(ratings_csv=PLAIN, trust_csv='user,friends\n196,"22, 5"\n22,None\n')
    assert links(data) == {("196", "22"), ("196", "5")} and len(data.users) == 3


def test_a_negative_sign_is_no_trust(load, settle):
    data = load(ratings_csv=PLAIN, trust_csv="from,to,sign\n196,22,1\n22,196,-1\n")
    assert links(data) == {("196", "22")}
    data = settle("no weight column", trust_csv="from,to,attitude\n196,22,1\n22,196,-1\n")
    assert links(data) == {("196", "22")}


@pytest.mark.parametrize(
    "content",
    [
        "007,Blue Kettle,War|Noir\n7,Nine Gates,Noir\nNA,Up,Epic\n",
        "007,War,Noir\n7,Noir,Epic\n",
        "".join(f"{k},Film {k} (1999)\n" for k in range(12)),
    ],
)
def test_titles_and_second_genres_are_not_taken_by_place(load, content):
    with pytest.raises(InputError, match="cannot be told apart"):
        load(ratings_csv=PLAIN, movies_csv=content)


def test_headers_with_types(load):
    data = load(
        shop_inter="user_id:token\titem_id:token\trating:float\ttimestamp:float\n8\t3\t4\t1704412800\n",
        blocks_item="item_id:token\tmovie_title:token_seq\tclass:token_seq\n3\tA Mill\tWar Noir\n",
    )
    assert rows(data) == [["8", "3", 4]] and dates(data) == ["2024-01-05T00:00:00"]
    assert members(data, "genre") == {("3", "War"), ("3", "Noir")}


def test_a_list_of_the_tags_names_is_left_unread(load):
    data = load(ratings_csv=PLAIN, tags_csv="tagId,tag\n7,slow\n8,dry\n")
    assert data.tags is None and "Not read: tags.csv" in " ".join(data.notes)


@pytest.mark.parametrize("typed", [['"dry', "wit", '"Up" again', 'disc 7"'], ['"dry', 'disc 7"']])
def test_stray_quotation_marks_stay_as_typed(load, typed):
    content = "item\ttag\n" + "".join(f"7\t{tag}\n" for tag in typed)
    assert list(load(ratings_csv=PLAIN, tags_tsv=content).tags["tag"]) == typed


def test_parquet_keeps_long_ids_lists_and_an_index(load, tmp_path):
    ids = [2**60 + k for k in range(3)]
    ratings = pd.DataFrame({"user": ids, "item": list("aba"), "photo": b"\xff\xfe", "part": 1})
    ratings.to_parquet(tmp_path / "ratings.parquet", partition_cols=["part"])
    blocks = pd.DataFrame({"item": ["a", "b"], "genres": [["x", "y"], []]})
    blocks.set_index("item").to_parquet(tmp_path / "blocks.parquet")
    friends = pd.array([ids[1], ids[2], None], "Int64")
    pd.DataFrame({"user": ids, "friend": friends}).to_parquet(tmp_path / "trust.parquet")
    data = load({"columns": {"part": None}})
    assert list(data.users) == list(map(str, ids)) and data.trust.nnz == 2
    assert members(data, "blocks") == {("a", "x"), ("a", "y")}


def test_a_hidden_sheet_is_not_read_and_a_second_one_is_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        for name, length in [("old", 1), ("spring", 4), ("autumn", 2)]:
            FRAME[:length].to_excel(book, sheet_name=name, index=False)
        book.book.active = 1
        book.sheets["old"].sheet_state = "hidden"
    data = recnb.read(tmp_path / "r.xlsx")
    assert rows(data) == ROWS and "not read: 'autumn'" in data.notes[0]
    assert len(recnb.read(tmp_path / "r.xlsx", sheet="autumn")) == 2


def test_a_missing_data_set_says_where_it_was_sought(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    with pytest.raises(InputError, match=r"Looked for .*notebooks.shop; did you mean '../shop'"):
        recnb.load("shop")


@pytest.mark.parametrize(("item", "last"), [("a", 122), ('"two\nlines"', 242)])
def test_a_file_of_many_slices_keeps_its_order_and_line_numbers(load, monkeypatch, item, last):
    monkeypatch.setattr("recnb.data.files.text.SLICE", 256)
    each = [f"{k},{item},{k % 5 + 1},{1704412800 + k}\n" for k in range(120)]
    for content in ("".join(each), "".join([*each[:50], " \n", *each[50:]])):
        data = load(ratings_csv=content)
        assert list(data.users) == list(map(str, range(120)))
        assert (np.diff(data.times) == np.timedelta64(1, "s")).all()
    with pytest.raises(InputError, match=f"line {last}: the rating is empty"):
        load(ratings_csv=content + "6,b\n")


def test_the_limits(tmp_path, monkeypatch):
    packed = tmp_path / "ratings.csv.gz"
    packed.write_bytes(gzip.compress(PLAIN.encode() * 1000))
    with monkeypatch.context() as patch, pytest.raises(TooLarge, match="past the limit"):
        patch.setattr(archives, "MOST_BYTES", 2 * packed.stat().st_size)
        recnb.read(packed)
    with monkeypatch.context() as patch, pytest.raises(TooLarge, match="more than is free"):
        patch.setattr(archives.psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
        recnb.read(packed)
    monkeypatch.setattr(reader, "MOST_ROWS", 3)
    with pytest.raises(TooLarge, match="limit of 3 rows"):
        recnb.read(FRAME)


CAPPED = """
import resource, sys, psutil
from recnb.data import read
from recnb.errors import TooLarge
cap = psutil.Process().memory_info().vms + 300_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    read(sys.argv[1])
except TooLarge as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize(("size", "message"), [(5e9, "limit of 4 GB"), (1e8, "more than is free")])
def test_refusal_under_a_memory_cap(tmp_path, size, message):
    path = tmp_path / "ratings.csv"
    with path.open("w") as file:
        file.write(PLAIN * 30_000)
        file.truncate(int(size))  # a hole, which takes no disk
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)
    assert message in done.stdout, done.stderr
