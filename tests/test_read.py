"""Users' own files, as people save them."""

import csv
import gzip
import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recnb
from recnb.data.files import archives, reader
from recnb.errors import InputError, TooLarge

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
