"""One reader for fit and predict: what it remembers, which files it takes, and how rows are told apart."""

import io
import json
import os
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from hub_stand_in import Repo
from support import people, shell

from lgn_lightning.circuit.encodings import Column, TableEncoding, encoding_from_json
from lgn_lightning.data import TableDataModule
from lgn_lightning.readers import sources
from lgn_lightning.readers.inputs import read_inputs

FRAME = people()


def fitted(tmp_path, text, **options):
    """The encoding, as a saved model has it."""
    (tmp_path / "train.csv").write_text(text)
    data = TableDataModule(tmp_path / "train.csv", "y", val_fraction=0, test_fraction=0, **options)
    return encoding_from_json(json.loads(json.dumps(data.encoder.encoding.to_json())))


def read(tmp_path, encoding, text, **options):
    (tmp_path / "new.csv").write_bytes(text.encode())
    return np.concatenate(
        [chunk.rows for chunk in read_inputs(encoding, [str(tmp_path / "new.csv")], **options)]
    ).tolist()


def test_the_training_files_decimal_mark_decides_what_a_new_file_leaves_open(tmp_path):
    encoding = fitted(tmp_path, "x;y\n0,5;a\n2,25;a\n1.500,5;b\n", thresholds={"x": [2]})
    assert read(tmp_path, encoding, "x;z\n1.234;1\n") == [[1]]
    assert read(tmp_path, encoding, "x;z\n1,234;1\n") == [[0]]
    assert read(tmp_path, encoding, "x;z\n1.234;1\n0.5;1\n") == [[0], [0]]
    assert read(tmp_path, encoding, "x,z\n1.234,1\n") == [[0]]
    with pytest.raises(ValueError, match=r"the dot of '1\.234' may be"):
        fitted(tmp_path, "x;y\n850;a\n1.234;b\n")


def test_so_does_its_order_of_day_and_month(tmp_path):
    encoding = fitted(tmp_path, "d,y\n25/01/1950,a\n25/06/1950,b\n", thresholds={"d": ["1950-03-01"]})
    assert read(tmp_path, encoding, "d\n01/05/1950\n05/01/1950\n01/05/50\n") == [[1], [0], [1]]
    assert read(tmp_path, encoding, "d\n01/05/1950\n05/31/1950\n") == [[0], [1]]
    assert read(tmp_path, encoding, 'd\n"Monday, 1st May 1950"\n19500105\n1-Feb-50\n') == [[1], [0], [0]]


def test_missing_codes_are_remembered_and_match_by_value(tmp_path):
    encoding = fitted(tmp_path, "x,c,y\n" + "1,p,a\n2,q,b\n-999.0,void,a\n" * 3, missing=[-999, "void"])
    assert read(tmp_path, encoding, "x;c\n-999;VOID\n-999,00;-999,0\n-9,99e2;p\n2;q\n") == [
        [255, 255],
        [255, 255],
        [255, 0],
        [1, 1],
    ]
    assert encoding.prepare({"x": [-999.0], "c": ["void"]}).tolist() == [[255, 255]]


def test_a_file_without_a_header_or_with_other_names_is_read_as_in_training(tmp_path):
    rows = "7 1 a\n8 2 b\n"
    options = {"separator": " ", "columns": ["secret", "x", "y"], "ignore": ["secret"]}
    bare, renamed = fitted(tmp_path, rows, header=False, **options), fitted(tmp_path, "A B C\n" + rows, **options)
    assert "secret" not in json.dumps(bare.to_json())
    assert (
        read(tmp_path, bare, rows)
        == read(tmp_path, bare, "7 1\n8 2\n")
        == read(tmp_path, bare, "x\n1\n2\n")
        == [[0], [1]]
    )
    assert read(tmp_path, renamed, "A B C\n" + rows) == [[0], [1]]


NUMBERS = TableEncoding((Column("a", "number", (1.4,)), Column("b", "number", (1.4,))))
WORDS = TableEncoding((Column("a", "category", categories=("'Tis", "Dogs'", "x, y")), Column("b", "number", (1.4,))))


@pytest.mark.parametrize(
    ("encoding", "text", "rows"),
    [
        (NUMBERS, "a;b\n1,5;1,25\n1,25;1,5\n", [[1, 0], [0, 1]]),
        (NUMBERS, "sep=;\r\na;b\r\n1;2\n2;1\r1;1\r\r\n", [[0, 1], [1, 0], [0, 0]]),
        (NUMBERS, "a,b,\n1,2\n2,1\n", [[0, 1], [1, 0]]),
        (NUMBERS, "a,b\n1,2,\n2,1,\n", [[0, 1], [1, 0]]),
        (NUMBERS, "a,b\n1,2\na,b\n2,1\n", [[0, 1], [1, 0]]),
        (NUMBERS, "id,a,b\n1,１,2\n2,2,1\nTotal,3,3\n\n", [[0, 1], [1, 0]]),
        (NUMBERS, "a,b\nTrue,2\nFALSE,1\n", [[0, 1], [0, 0]]),
        (WORDS, "a,b\n'Tis,1\nDogs',2\n", [[0, 0], [1, 1]]),
        (WORDS, "a,b\n" + "z,1\n" * 3000 + '"x, y",2\n', [[254, 0]] * 3000 + [[2, 1]]),
        (WORDS, 'b, a\n1, "Dogs\'"\n', [[1, 0]]),
        (TableEncoding(NUMBERS.columns[:1]), "a\n1,5\n\n1,25\n\n", [[1], [255], [0]]),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_text_files(encoding, text, rows, tmp_path):
    assert read(tmp_path, encoding, text) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\na,b\n1,2\n\n3", "line 5 has 1 cells, not 2"),
        ('a,b\n"Tis,1\nz,1\nDogs",2\n', "line 2 opens a quote"),
        ('b,a\n1,z\n1,"Tis\n2,z\n', "line 3 opens a quote"),
        ('{"a": 1, "b": 2}\n{"a": 1,\n', "line 2 is not JSON"),
    ],
)
def test_a_broken_line_is_named(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, WORDS, text)


def test_another_encoding_is_named_and_then_read(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "z,1\n" * 5000 + "é,2\n", "latin-1")
    with pytest.raises(ValueError, match="not utf-8 text.*`encoding`"):
        list(read_inputs(WORDS, [str(tmp_path / "t.csv")]))
    assert next(read_inputs(WORDS, [str(tmp_path / "t.csv")], encoding="latin-1")).rows[-1].tolist() == [254, 1]


def test_a_category_is_found_in_any_spelling_or_the_date_is_an_error():
    flags = TableEncoding((Column("c", "category", categories=("False", "True")),))
    for spelled in ([1, 0], [1.0, 0.0], ["TRUE", "false"], [True, False]):
        assert flags.prepare({"c": spelled}).tolist() == [[1], [0]]
    days = TableEncoding((Column("c", "category", categories=("2024-01-31", "2024-02-01")),))
    assert days.prepare({"c": ["01.02.2024", "Jan 31, 2024", "2025-01-01"]}).tolist() == [[1], [0], [254]]
    for encoding, cell in [
        (days, "45322"),
        (TableEncoding((Column("c", "category", categories=("W05/24",)),)), "2024-01-31"),
    ]:
        with pytest.raises(ValueError, match="holds dates"):
            encoding.prepare({"c": [cell]})


def save_workbook(frame, path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["customers"]}).to_excel(book, sheet_name="Notes")
        frame.assign(joined=pd.to_datetime(frame.joined)).to_excel(
            book, sheet_name="Rows", index=False, startrow=2, startcol=1
        )


FORMATS = {
    "t.xlsx": save_workbook,
    "t.jsonl": lambda frame, path: path.write_text(
        "".join(json.dumps(row.dropna().to_dict()) + "\n" for _, row in frame.iterrows())
    ),
    "t.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "no-suffix": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("name", FORMATS)
def test_other_formats_train_and_predict_like_csv(name, table_run, lgn, tmp_path):
    FORMATS[name](FRAME, tmp_path / name)
    ours, expected = (TableDataModule(source, "label") for source in (tmp_path / name, FRAME))
    columns = [{one.name: one for one in data.encoder.encoding.columns} for data in (ours, expected)]
    assert columns[0] == columns[1]
    outputs = [
        lgn("predict", table_run / "model", path, "--votes") for path in (tmp_path / name, table_run / "people.csv")
    ]
    assert outputs[0] == outputs[1]


def test_two_sheets_that_both_fit_must_be_told_apart(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME[:100].to_excel(book, sheet_name="2025")
        FRAME.to_excel(book, sheet_name="2026")
    with pytest.raises(ValueError, match="'2025', '2026'.*`sheet`"):
        TableDataModule(tmp_path / "t.xlsx", "label").setup()
    assert len(TableDataModule(tmp_path / "t.xlsx", "label", sheet="2026").files["train"]) == 400


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_standard_input(name, table_run, lgn):
    model, rows = table_run / "model", table_run / "people.csv"
    assert shell(sys.executable, "-m", "lgn_lightning", "predict", model, name, input=rows.read_text()).stdout == lgn(
        "predict", model, rows
    )


def test_a_prediction_can_be_matched_to_its_row(table_run, lgn, tmp_path):
    lines = FRAME[:3].assign(id=["=a", "b", "c"]).to_csv(index=False).splitlines()
    (tmp_path / "t.csv").write_text("\n".join(["A title", *lines[:2], ",,,,,", "  ", "", *lines[2:], ""]))
    with pytest.warns(UserWarning, match="3 lines without data.*4, 5, 6"):
        list(read_inputs(TableDataModule(FRAME, "label").encoder.encoding, [str(tmp_path / "t.csv")]))
    output = pd.read_csv(
        io.StringIO(lgn("predict", table_run / "model", tmp_path / "t.csv", "--numbered", "--keep", "ID"))
    )
    assert (output.line.tolist(), output.ID.tolist()) == ([3, 7, 8], ["'=a", "b", "c"])


def test_a_hub_table_reads_as_its_file_does(hub, tmp_path):
    text = FRAME.to_csv(index=False, sep=";", decimal=",")
    others = {name: people(60, seed) for seed, name in enumerate(["dev", "test"], 1)}
    others["test"]["label"] = -1
    hub.repos["owner/text"] = Repo(private=False)
    files = {f"{name}.csv": frame.to_csv(index=False, sep=";", decimal=",").encode() for name, frame in others.items()}
    hub.repos["owner/text"].commit({"train.csv": text.encode(), **files})
    (tmp_path / "t.csv").write_text(text)
    data, local = TableDataModule("owner/text", "label"), TableDataModule(tmp_path / "t.csv", "label", val_fraction=0)
    assert data.encoder.encoding == local.encoder.encoding
    assert "NA" in data.encoder.encoding.columns[2].categories
    assert {name: len(split) for name, split in data.splits.items()} == {"train": 320, "validation": 60, "test": 80}


def test_a_url_is_downloaded_once_until_it_changes(tmp_path):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.command)

    FRAME.to_csv(tmp_path / "t.csv", index=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def rows():
            sources._download.cache_clear()  # as in a new process
            return len(TableDataModule(f"http://127.0.0.1:{server.server_port}/t.csv?raw=1", "label").files["train"])

        assert (rows(), rows(), requests) == (400, 400, ["GET", "HEAD"])
        FRAME[:300].to_csv(tmp_path / "t.csv", index=False)
        os.utime(tmp_path / "t.csv", (0, 0))
        assert rows() == 300
        server.shutdown()
