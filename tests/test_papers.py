"""The tools behind docs/results.md."""

import copy
from pathlib import Path

import numpy as np
import torch

from benchmarks.papers.records import Record, read_records
from benchmarks.papers.report import results_page
from benchmarks.papers.side_by_side import joined
from benchmarks.papers.source_split import write_split
from lgn_lightning import GroupSum, LogicLayer, LogicSequential


def test_networks_side_by_side_get_the_scores_and_gradients_of_each_alone():
    networks = [
        LogicSequential(LogicLayer(7, 12, "zadeh", wiring="unique"), LogicLayer(12, 8, "zadeh"), GroupSum(2, 3))
        for _ in range(5)
    ]
    wide, x = joined(copy.deepcopy(networks)), torch.rand(9, 7)
    together, apart = wide(x), torch.cat([network(x) for network in networks], 1)
    torch.testing.assert_close(together, apart)
    (together.square().sum() + apart.square().sum()).backward()
    torch.testing.assert_close(wide[0].weight.grad, torch.cat([network[0].weight.grad for network in networks]))


def test_a_figure_is_reached_within_three_tenths_or_two_standard_errors():
    def reaches(accuracy, deviation, seeds):
        return Record(accuracy, deviation, seeds, 1, 1, "").reaches(100)

    assert reaches(99.7, 0, 1) and reaches(99, 5, 100)
    assert not (reaches(99.69, 0, 1) or reaches(96.18, 5.3, 10))


def test_the_published_page_is_that_of_the_records():
    assert (Path(__file__).parents[1] / "docs" / "results.md").read_text() == results_page(read_records())


def test_the_source_split_tests_on_the_first_quarter_of_a_seeded_shuffle_of_the_complete_rows(tmp_path):
    lines = [f"row{number},{'?' if number % 7 == 3 else '01'}" for number in range(50)]
    (tmp_path / "all.data").write_text("\n".join(lines))
    train, test = (path.read_text().split() for path in write_split(tmp_path / "all.data", tmp_path))
    complete = [line for line in lines if "?" not in line]
    assert test + train == [complete[place] for place in np.random.RandomState(0).permutation(43)] and len(test) == 11
