import json

import numpy as np
import pandas as pd
import pytest

from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.readers.marks import Sample, read_marks

BARCODES = pd.Index([f"AAAC{base}{other}-1" for base in "ACGT" for other in "ACGT"])
SAMPLE = Sample(BARCODES, 10.0 * np.indices((4, 4)).reshape(2, -1).T)
FIRST, SECOND, LAST = BARCODES[[0, 1, 15]]
EXPECTED = {0: "Tumour", 1: "Tumour", 15: "Stroma"}


def read(source, samples=("a",)):
    marks = read_marks(source, dict.fromkeys(samples, SAMPLE), Progress())
    return pd.Series(marks).dropna().astype(str).to_dict()


def saved(folder, text, name="marks.csv", encoding="utf-8"):
    (folder / name).write_text(text, encoding)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        f"barcode,domain\n{FIRST},Tumour\n{SECOND},Tumour\n{LAST},Stroma\n{LAST},Stroma\n",
        f"My marks\n\nDomain;Barcode\nTumour;{FIRST}\n tumour ;{SECOND}\n;\nStroma;{LAST}\n",
        f"{FIRST}\tTumour\n{SECOND}\tTumour\n{LAST}\tStroma\n",
        f"Barcode,My regions\n{FIRST},Tumour\n{SECOND},Tumour\n{BARCODES[2]},\n{LAST},Stroma\n",
        f"cell_id,group,color\n{FIRST},Tumour,#f00\n{SECOND},Tumour,#f00\n{LAST},Stroma,#0f0\n",
        f'"","barcode","domain"\n"1",{FIRST[:-2]}.1,Tumour\n"2",{SECOND},Tumour\n"3",{LAST},Stroma',
        f"barcode,sample,domain,note\n{FIRST},s,Tumour,\n{SECOND},s,Tumour,?\n{LAST},s,Stroma,\n",
        "#Selection names: one, two\n#Areas (µm^2): 200.00, 100.00\nSelection,X,Y,Class,Color\n"
        + "".join(f"one,{x},{y},Tumour,#c\n" for x, y in [(-5, -5), (5, -5), (5, 15), (-5, 15)])
        + "".join(f"Stroma,{x},{y},Unclassified,#c\n" for x, y in [(25, 28), (40, 28), (30, 40)]),
    ],
)
def test_tables_as_people_and_viewers_save_them(tmp_path, text):
    assert read(saved(tmp_path, text)) == EXPECTED


def test_selections_of_cells_are_named_by_their_comment(tmp_path):
    header = "#Area (µm^2): 200.00\nCell ID,Cluster,Transcripts,Area (µm^2)\n"
    files = [
        saved(tmp_path, f"#Selection name: {name}\n{header}{rows}", f"{name}_cells_stats.csv")
        for name, rows in (
            ("Tumour", f"{FIRST},Cluster 3,40,9.5\n{SECOND},Cluster 1,7,3.1\n"),
            ("Stroma", f"{LAST},Cluster 3,12,5.0\n"),
        )
    ]
    assert read(files) == EXPECTED


def test_qupath_lines_and_points_mark_and_unclassified_outlines_do_not(tmp_path):
    square = [[[-5, -5], [35, -5], [35, 35], [-5, 35], [-5, -5]]]
    features = [
        {"geometry": {"type": kind, "coordinates": places}, "properties": {"classification": name}}
        for kind, places, name in (
            ("LineString", [[1, 0], [1, 10]], {"name": "Tumour"}),
            ("MultiPoint", [[28, 31]], {"name": "Stroma"}),
            ("Point", [20, 10], {"name": "Ignore*"}),
            ("Polygon", square, None),
        )
    ]
    assert read(saved(tmp_path, json.dumps(features), "marks.geojson")) == EXPECTED
    path = saved(tmp_path, json.dumps(features), "b.geojson")
    assert read(path, "ab") == {row + 16: name for row, name in EXPECTED.items()}
    with pytest.raises(InputError, match="Name the file after one of 'c', 'd'"):
        read(path, "cd")


def test_python_objects():
    series = pd.Series(EXPECTED).rename(dict(enumerate(BARCODES)))
    table = pd.DataFrame({"barcode": series.index, "domain": series.array})
    by_name = {"Tumour": [FIRST, SECOND], "Stroma": [LAST]}
    for source in (
        series,
        series.to_dict(),
        series.to_frame("mine"),
        table,
        by_name,
        {"a": series},
    ):
        assert read(source) == EXPECTED


def test_a_cohort_needs_to_know_the_sample(tmp_path):
    rows = f"barcode,domain,sample\n{FIRST},x,a\n{FIRST},y,B\n"
    assert read(saved(tmp_path, rows), "ab") == {0: "x", 16: "y"}
    assert read(saved(tmp_path, f"Barcode,Region\n{FIRST},x\n", "b.csv"), "ab") == {16: "x"}
    with pytest.raises(InputError, match="no sample 'B'"):
        read(saved(tmp_path, rows), "ac")
    with pytest.raises(InputError, match="Add a column sample"):
        read({FIRST: "x"}, "ab")


def test_names_are_text_in_natural_order(tmp_path):
    assert read(pd.Series([1, np.nan, 2], [FIRST, SECOND, LAST])) == {0: "1", 15: "2"}
    path = saved(
        tmp_path, f"barcode,domain\n{FIRST},L10\n{SECOND},L2\n{LAST},'=Läsion\n", encoding="utf-16"
    )
    assert list(read_marks(path, {"a": SAMPLE}, Progress()).categories) == ["=Läsion", "L2", "L10"]
