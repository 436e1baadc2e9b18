"""The catalogue's contents, the sample and the generator."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recnb
from recnb.data import generate
from recnb.data.catalogue import CATALOGUE, folder_of
from recnb.errors import InputError


def assert_well_formed(data):
    assert data.rows.dtype == data.columns.dtype == np.int32
    assert data.values.dtype == np.float64
    assert all(array.flags.writeable for array in (data.rows, data.columns, data.values))
    assert data.users.dtype == data.items.dtype == "str"
    assert data.users.is_unique and data.items.is_unique
    assert not data.ratings.duplicated(["user", "item"]).any()
    sides = [found.matrix for found in data.decompositions.values()]
    sides += [] if data.trust is None else [data.trust]
    for matrix in [data.matrix, *sides]:
        assert matrix.indices.dtype == np.int32 and matrix.dtype == np.float64
        assert matrix.has_canonical_format
    assert all((matrix.data == 1).all() for matrix in sides)
    assert data.trust is None or not data.trust.diagonal().any()
    for texts in (data.summaries, data.titles):
        assert texts is None or (len(texts) == len(data.items) and texts.notna().all())


@pytest.mark.parametrize("name", CATALOGUE)
def test_catalogue_sets_are_well_formed(real, name):
    data = real(name)
    assert_well_formed(data)
    assert data.name == name and data.checksums and not data.synthetic
    assert str(folder_of(name)) not in " ".join(data.notes)


def test_movielens_100k(real):
    data = real("ml-100k")
    genre, decade = data.decompositions["genre"], data.decompositions["decade"]
    film = data.item_columns("1")[0]
    assert data.titles[film] == "Toy Story (1995)"
    assert list(genre.names[genre.matrix[[film]].indices]) == ["Animation", "Children's", "Comedy"]
    assert list(decade.names[decade.matrix[[film]].indices]) == ["1990s"]
    assert (len(genre.names), data.predefined_folds) == (19, 5)
    assert data.titles.str.contains("Misérables").any()


def test_a_folder_of_movielens_100k_reads_as_the_catalogue_does(real):
    listed, read = real("ml-100k"), recnb.load(folder_of("ml-100k"))
    pd.testing.assert_frame_equal(read.ratings, listed.ratings)
    pd.testing.assert_series_equal(read.titles, listed.titles.str.strip())
    for name, found in listed.decompositions.items():
        assert (read.decompositions[name].matrix != found.matrix).nnz == 0


def test_a_folder_of_epinions_reads_as_the_catalogue_does(real):
    data = real("epinions")
    assert recnb.load(folder_of("epinions")).fingerprint == data.fingerprint
    assert (data.trust.nnz, data.scale) == (487_183 - 181, (1, 5))
    assert np.count_nonzero(data.user_counts) == 40_163


def test_douban_hides_the_sites_users_and_holds_out_tags(real):
    data = real("douban-books")
    assert list(data.users) == [str(number) for number in range(1, 4005)]
    assert data.scale == (1, 5)
    train, test = data.split(np.ones(len(data), bool))
    assert len(train.tags) > 0 and len(test.tags) > 0  # shelvings stay, ratings' tags go
    assert (test.tags["row"] >= 0).all()


def test_ml_content_and_lastfm(real):
    films, music = real("ml-content"), real("lastfm")
    assert films.item_counts.min() == 1 and films.scale == (0.5, 5)
    assert round(films.tags["column"].nunique() / len(films.items), 2) == 0.56
    assert round((films.summaries != "").mean(), 2) == 0.97
    assert music.one_class and music.trust.nnz == 25_434
    assert (music.trust != music.trust.T).nnz == 0


def test_ciao_dvd(real):
    data = real("ciao-dvd")
    assert (data.scale, data.blocks.shape[1], data.trust.nnz) == ((1, 5), 17, 40_133)
    assert data.ratings["time"].dt.year.agg(["min", "max"]).tolist() == [2000, 2013]
    core = data.filtered(min_rating=4, core=5)
    assert (len(core), core.shape) == (17_244, (1_315, 1_372))


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'ml-100k'"):
        recnb.load("ml100k")
    with pytest.raises(InputError, match="Choose from"):
        recnb.load("")
    with pytest.raises(InputError, match="your own files"):
        recnb.load("sample", encoding="gbk")


def test_the_sample_has_its_awkward_cases(sample):
    assert_well_formed(sample)
    assert (len(sample), sample.shape, sample.synthetic) == (8000, (300, 250), True)
    assert list(sample.decompositions) == ["genre", "decade"]
    assert {0, 1} <= set(sample.user_counts)
    assert (sample.item_counts >= 30).sum() >= 100
    assert (sample.summaries == "").any() and sample.tags["column"].nunique() < 250
    assert (sample.trust.sum(axis=1) == 0).any()


def test_side_data_in_the_sample_carries_signal(sample):
    def lift(similarity, is_linked):
        others = ~np.eye(len(similarity), dtype=bool)
        return similarity[is_linked & others].mean() / similarity[~is_linked & others].mean()

    def cosines(matrix):
        unit = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1)
        return unit @ unit.T

    rated = sample.binary.toarray()
    assert lift(cosines(rated), sample.trust.toarray() > 0) > 1.3
    blocks = sample.blocks.toarray()
    assert lift(cosines(rated.T), blocks @ blocks.T > 0) > 1.1
    tags = pd.crosstab(sample.tags["column"], sample.tags["tag"]).reindex(range(250), fill_value=0)
    assert lift(cosines(rated.T), cosines(tags.to_numpy()) > 0.5) > 1.2


def test_the_seed_decides_the_data():
    first, again, other = (generate(40, 20, 200, seed).fingerprint for seed in (1, 1, 2))
    assert first == again != other


@given(st.integers(30, 60), st.integers(10, 40), st.floats(0, 1), st.integers(0, 99))
def test_the_generator_gives_the_size_asked_for(users, items, fill, seed):
    ratings = users + int(fill * (users * items // 2 - users))
    data = generate(users, items, ratings, seed)
    assert (len(data), data.shape) == (ratings, (users, items))
    assert_well_formed(data)


def test_the_generator_refuses_more_ratings_than_fit():
    with pytest.raises(InputError, match="half full"):
        generate(30, 10, 300)
