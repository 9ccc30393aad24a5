"""Where a table in a text file ends: totals and summaries are skipped, and no other row is lost."""

import numpy as np
import pandas as pd
import pytest

import pcakit
from tests.samples.text_files import CLEAN, SAME, TOWNS, X, assert_reads_as, lines

pytestmark = pytest.mark.filterwarnings("ignore::pcakit.DataWarning")


def codes(model):
    return [note.code for note in model.notes]


def test_a_last_row_of_gaps_is_data(save):
    assert_reads_as(save([*CLEAN, "New York,,,"]), np.r_[X, np.full((1, 3), np.nan)])


def test_a_first_row_that_is_only_named_as_a_total_stays_and_is_warned_of(save):
    with pytest.warns(pcakit.DataWarning, match=r"Named like a summary.*remove=\['Total'\]"):
        assert pcakit.fit(save([CLEAN[0], "Total,1,2,3", *CLEAN[1:]]), scale=True).n_samples == 41


@pytest.mark.parametrize(
    ("last", "is_kept"),
    [([*X[:, :2].sum(axis=0), 7], True), ([X[:, 0].sum(), *X[:, 1:].mean(axis=0)], False), (X.mean(axis=0), False)],
)
def test_a_last_row_goes_if_it_is_all_sums_and_means_and_is_warned_of_if_partly(save, last, is_kept):
    model = pcakit.fit(save([*CLEAN, "All," + ",".join(f"{v:.2f}" for v in last)]))
    assert model.n_samples == len(X) + is_kept
    assert ("perhaps-total" in codes(model), "totals" in codes(model)) == (is_kept, not is_kept)


def test_rare_counts_do_not_make_a_total(save):
    rows = ["ph,a,b", "7.1,1,0", "7.3,0,1", "6.9,0,0", "7.2,0,0", "7.0,0,0", "7.1,1,1"]
    model = pcakit.fit(save(rows))
    assert model.n_samples == 6
    assert not any("sum of the rows" in note for note in model.notes)


def test_merged_cells_are_noted(save):
    rows = [f"{'' if i % 4 else f'site{i}'},{i},{i * i % 7}" for i in range(12)]
    notes = " ".join(pcakit.fit(save(["site,a,b", *rows])).notes)
    assert "'site' is empty in all but 3 rows" in notes


@pytest.mark.parametrize("last", ["Total,9,9,9", "Mean,9,9,9", "Max,2,3000,0.5", "World,2,3000,0.5"])
def test_a_name_alone_loses_no_row(save, last):
    path = save([*CLEAN, last])
    assert pcakit.fit(path).n_samples == 41
    assert pcakit.fit(pcakit.scan(path, totals=True)).n_samples == 40


def test_a_sum_to_many_digits_goes_whatever_its_name(save):
    model = pcakit.fit(save([*CLEAN, "Italia," + ",".join(f"{v:.2f}" for v in X.sum(axis=0))]), scale=True)
    assert model.n_samples == 40
    assert "perhaps-total" not in codes(model)


def test_a_row_called_max_above_a_total_and_one_with_gaps_after_a_blank_are_data(save):
    rows = lines(towns=[*TOWNS[:-1], "Max"])
    assert pcakit.fit(save([*rows, SAME["totals"][-1]])).n_samples == 40
    assert pcakit.fit(save([*CLEAN, "", "Roma,2,,"]), missing="mean").n_samples == 41


def test_totals_can_be_kept_and_a_model_remembers_it(save):
    model = pcakit.fit(pcakit.scan(path := save(SAME["totals"]), totals=False))
    assert model.n_samples == len(model.transform(path)) == 41


def test_a_total_is_the_same_whichever_columns_are_read(save):
    assert pcakit.fit(save(SAME["totals beside an average"]), columns=["rate"]).n_samples == 40


@pytest.mark.parametrize("n_rows", [2, 17, 40])
def test_n_rows_ends_the_table_whatever_follows(save, n_rows):
    assert_reads_as(pcakit.scan(save([*CLEAN, 'a "broken,', "x,y", '"open']), n_rows=n_rows), X[:n_rows])


@pytest.mark.parametrize("last", [["Cholesterol total", "Total protein"], ["P total", "N"], ["Max", "Min"]])
def test_names_like_summaries_lose_no_rows(save, last):
    assert pcakit.fit(save(lines(towns=TOWNS[:-2] + last))).n_samples == 40
    assert pcakit.fit(save([*CLEAN, '"Hong Kong SAR, China",,,']), missing="mean").n_samples == 41


@pytest.mark.parametrize("n_rows", range(14, 20))
@pytest.mark.parametrize("names", [["Total"], ["Mean", "SD", "Min", "Max"]])
@pytest.mark.sampled
def test_summaries_under_rows_longer_than_a_chunk(save, n_rows, names):
    frame = pd.DataFrame(np.random.default_rng(0).integers(10, 99, (n_rows, 60)), TOWNS[:n_rows]).add_prefix("v")
    rows = pd.concat([frame, pd.DataFrame([frame.sum()] * len(names), names)]).to_csv().splitlines()
    assert pcakit.fit(save(rows)).n_samples == pcakit.fit(pcakit.scan(save(rows), totals=True)).n_samples == n_rows
