"""`test` keeps labels apart, reads a table in its one way or stops, and estimates the plain mean."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulated

import causalprobe as cp
from causalprobe.paired.figures import family
from causalprobe.study.samples.source import item_means, item_means_by


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8", newline="")
        return tmp_path / name

    return save


def by_level(table, **options):
    tests = cp.paired_test(table, outcome="y", by="k", **options).tests
    return list(zip(tests["k"], tests["estimate"], strict=True))


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
@pytest.mark.parametrize(
    "labels",
    [
        ["3.9", "10.1", "10.2", "10.10"],
        ["1_12", "2_0", "11_2"],
        ["4", "NA", "None"],
        [" ", " is", " is ", "'-", "-", "is", "is "],
        ["\n", "\n\n", "\u200b"],
        ["007", "7", "7.0", "L9", "L10"],
        ["9007199254740992", "9007199254740993"],
    ],
)
def test_labels_stay_as_written_and_come_in_natural_order(labels, kind, tmp_path):
    table = pd.DataFrame({"k": labels, "y": range(len(labels))})[::-1]
    options = {"orient": "records"} if kind == "json" else {"index": False}
    getattr(table, f"to_{kind}")(tmp_path / "t", **options)
    assert by_level(tmp_path / "t") == [(label, at) for at, label in enumerate(labels)]


def test_a_number_that_two_programs_wrote_is_one_level(saved):
    files = [saved("k,y\n10,1\n1e-04,3\n", "r.csv"), saved("k,y\n10.0,2\n0.0001,4\n", "python.csv")]
    assert by_level(files) == [(0.0001, 3.5), (10, 1.5)]
    assert cp.paired_test(files, outcome="y", clusters="k").tests["covers"][0] == "k (2)"
    assert cp.paired_test(files, outcome="y", unit="k").tests["units"][0] == 2


def test_spellings_that_mean_nothing_are_one_level_and_doubtful_ones_get_a_warning(saved):
    assert by_level(saved("k,y\n é ,1\ne\u0301,2\n")) == [("é", 1.5)]
    heads = saved('{"k": 2.1, "y": 1.50}\n{"k": 2.10, "y": 2}\n')
    assert by_level(heads) == [("2.1", 1.5), ("2.10", 2)]
    assert "'2.1' and '2.10' differ" in cp.paired_test(heads, outcome="y", by="k").notes[0]


def test_a_token_with_its_space_can_be_the_reference():
    table = pd.DataFrame({"n": [1, 1, 2, 2], "k": ["a", " a"] * 2, "y": [1, 3, 2, 5]})
    result = cp.paired_test(table, outcome="y", condition="k", reference=" a", unit="n")
    assert list(result.tests["estimate"]) == [-2.5]
    assert "' a'" in str(cp.paired_test(table, outcome="y", by="k")).split("Estimate")[1]


def test_a_heat_map_orders_its_labels_naturally():
    table = pd.DataFrame({"k": ["L10", "L9"] * 2, "j": 1, "y": [1, 2, 4, 7]})
    figure = family(cp.paired_test(table, outcome="y", by="k,j").tests, ["k", "j"], "y", None)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["L9", "L10"]


def test_the_labels_of_samples_follow_the_same_rule():
    table = simulated(datasets=1, items=4, subjects=4)
    table = table.assign(item=pd.factorize(table["item"])[0].astype(str))
    halves = table[table["control"]], table[~table["control"]]
    respelt = pd.concat([halves[0], halves[1].assign(item=halves[1]["item"] + ".0")])
    assert item_means(respelt).items.equals(item_means(table).items)
    heads = ["3.2", "3.10", "3.1", "None"]
    stacked = pd.concat(table.assign(head=head) for head in heads)
    assert list(item_means_by(stacked, ["head"])) == [("3.1",), ("3.2",), ("3.10",), ("None",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("k,y\na,1\nk,y,z\nb,5,0\n", "line 3: this is a second header"),
        ("k,y\n1,1\ny,k\n5,2\n", "line 3: this is a second header"),
        ("k,x\na,1\nk,y\nb,5\n", "line 2: this may be data, but is above the header"),
        ('"y","z"\n"1",5,\n"2",7,\n', "Either the first is a row name or the last is empty"),
        ('k\ty\n"\t1\na\t2\n"\t3\nb\t4\n', "line 2: a quotation mark is either text"),
        ('k\ty\n"Go\t1\nnow"\t2\n', "line 2: a quotation mark is either text"),
        ('k,y\n",1\na,2\n",3\nb,4\n', "line 2: a quotation mark is either text"),
        ("k,y,z\na,1,2\n3,4\n", "line 3: 2 cells under 3"),
        ("y\tz\n2.500\t0,5\n3.100\t1\n", "'2.500' could have a decimal mark"),
        ("k\ty\na\t800\nb\t2.500\n", "'2.500' could have a decimal mark"),
        ("m,y\nhead,3\nname,\na,1\nb,2\n", "line 2: this may be data, or a second row"),
        (",y\n,3\n0,1\n1,2\n", "line 2: this may be data, or a second row"),
        ("k,y\na,1\nb,2\nTotal,3\n", "line 4: 'Total' may be data"),
        pytest.param("k,y\n" + "a,1\n" * 20_000 + "Sum,9\n", "'Sum' may be data", id="long"),
        ('{"y": 1, "y": 2}\n', "with each key once"),
        ('{"y": [1, 2]}\n', "the cell is an array"),
    ],
)
def test_a_table_that_can_be_read_in_two_ways_is_refused(content, message, saved):
    with pytest.raises(cp.InputError, match=message):
        cp.paired_test(saved(content), outcome="y")


@pytest.mark.parametrize(
    ("content", "outcome", "mean"),
    [
        ('k\ty\n"\t1\na\t2\nsay "a"\t6\n', "y", 3),
        ("k,y\ny,1\nmean,2\nmean,6\n", "y", 3),
        ("k,y\na,1\nb,\nc,\nd,5\n", "y", 3),
        ("k\ty\na\t2.500\nb\t3.500\n", "y", 3),
        ('{"k": ["x", "y", "z"], "y": 1}\n{"k": [], "Y": 5}\n', "y", 3),
        ('{"y": 1, "Y": 10}\n{"y": 5, "Y": 50}\n', "y", 3),
        ("y,Y\n1,10\n5,50\n", "Y", 30),
    ],
)
def test_a_table_that_has_one_reading_is_read(content, outcome, mean, saved):
    assert cp.paired_test(saved(content), outcome=outcome).tests["estimate"][0] == mean


@pytest.mark.parametrize("cell", [np.ones(3), np.ones((2, 2)), {"a": [1]}, np.float16(1), {1}])
def test_an_unused_column_may_hold_anything(cell):
    table = simulated(datasets=1, items=4, subjects=4)
    table["extra"] = [cell] * len(table)
    estimate = cp.paired_test(table, outcome="prob").tests["estimate"][0]
    assert estimate == pytest.approx(table["prob"].mean())
    assert len(item_means(table).items) == table["item"].nunique()


def any_table(rng):
    sizes = rng.integers(1, 30, rng.integers(1, 5))
    stratum = np.repeat(np.arange(len(sizes)), sizes)
    values = [[0, 1], [0, 1], [-2, 3], [0, 0.5, 7], rng.normal(size=50)][rng.integers(5)]
    # A draw for each row, for each stratum, or for the whole table.
    shared = [np.arange(len(stratum)), stratum, stratum, 0 * stratum][rng.integers(4)]
    new, old = rng.choice(values, (2, len(stratum)))[:, shared]
    table = pd.DataFrame({"stratum": stratum, "new": new, "old": old})
    return table.assign(name=rng.integers(8, size=len(table))).sample(frac=1, random_state=rng)


@pytest.mark.heavy
def test_the_estimate_is_the_mean_of_the_stratas_means_and_agrees_with_its_verdict():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(300):
        table, minus, clusters = any_table(rng), rng.choice(["old", None]), rng.choice(["name", ""])
        (row,) = cp.paired_test(
            table, outcome="new", minus=minus, strata="stratum", clusters=clusters
        ).tests.itertuples()
        y = table["new"] - (table["old"] if minus else 0)
        assert row.estimate == pytest.approx(y.groupby(table["stratum"]).mean().mean(), abs=1e-12)
        if not np.isnan(row.p_value):
            assert row.ci_low - 1e-12 <= row.estimate <= row.ci_high + 1e-12
        if row.verdict != "inconclusive":
            assert (row.verdict == "higher") == (row.estimate > 0) and row.p_value < 0.05
        verdicts.add(row.verdict)
    assert verdicts == {"higher", "lower", "inconclusive"}


def test_constant_strata_that_differ_are_bounded_by_the_smallest():
    table = pd.DataFrame({"stratum": [0] * 40 + [1] * 9, "new": [0] * 40 + [1] * 9, "old": 0})
    (row,) = cp.paired_test(table, outcome="new", minus="old", strata="stratum").tests.itertuples()
    assert (row.estimate, row.p_value) == pytest.approx((0.5, 2 * (1 / 1.5) ** 9))
