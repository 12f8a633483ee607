import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tissuedomains as td
from tissuedomains.outputs.tables import write_csv
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.coordinate_tables import read_coordinates
from tissuedomains.readers.labels import read_list, read_names

BARCODES = pd.Index(["AAAC-1", "CCGT-1", "GGTA-1"])
LABELS = ["Layer 1", "WM", "Layer 1"]
ROWS = "AAAC-1,Layer 1\nCCGT-1,WM\nGGTA-1,Layer 1\n"
CLEAN = "barcode,annotation\n" + ROWS
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "capitals": "Barcode,ANNOTATION\n" + ROWS,
    "no header": ROWS,
    "title": "Layers of section 3\n\n" + CLEAN,
    "padded title": "Layers,\n,\n" + CLEAN + ",\n,\n",
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "no-break space": CLEAN.replace(" ", "\xa0", 1),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "swapped": "annotation,barcode\nLayer 1,AAAC-1\nWM,CCGT-1\nLayer 1,GGTA-1\n",
    "row numbers": '"","barcode","layer"\n"1","AAAC-1","Layer 1"\n"2","CCGT-1","WM"\n'
    '"3","GGTA-1","Layer 1"\n',
    "write.table": '"layer"\n"AAAC-1" "Layer 1"\n"CCGT-1" "WM"\n"GGTA-1" "Layer 1"\n',
    "pandas index": ",layer\n" + ROWS,
    "no suffix": CLEAN.replace("-1", ""),
    "repeated row": CLEAN + "CCGT-1,WM\n",
    "remarks": "barcode,Zone,Comments\n" + ROWS.replace("WM", "WM,thin here"),
    "comments": '#Selection name: a\n"#Areas: 1.0, 2.0"\n' + CLEAN,
    "read by R": CLEAN.replace("-1", ".1"),
    "no header, another spot first": "TTTTTTTT-1,WM\nTTTTTTTA-1,WM\n" + ROWS,
    "other spots": CLEAN + "TTTT-1,WM\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_an_annotation_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "a.csv").write_bytes(SAVED_AS[form].encode())
    assert read_annotation(tmp_path / "a.csv", BARCODES).tolist() == LABELS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["é", "Größe", "50 µm", "côté – “a”", "CD4±"])
def test_excels_encodings(encoding, label, tmp_path):
    (tmp_path / "a.csv").write_bytes(CLEAN.replace("WM", label).encode(encoding))
    assert read_annotation(tmp_path / "a.csv", BARCODES).iloc[1] == label


@pytest.mark.parametrize(
    "content",
    [
        "barcode,Slide,layer\nAAAC-1,a,WM\nAAAC-1,B,L1\n",
        "AAAC-1\ta\tWM\nAAAC-1\tb\tL1\nCCGT-1\ta\tWM\n",
        "barcode,layer\na_AAAC-1,WM\nb_AAAC-1,L1\n",
        "barcode,layer\nAAAC-1-a,WM\nAAAC-1-b,L1\n",
    ],
)
def test_a_table_of_several_samples_gives_each_its_own_rows(content, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    assert read_annotation(tmp_path / "a.csv", BARCODES, sample="b").iloc[0] == "L1"


@pytest.mark.parametrize(
    "content",
    [
        "Mbp\nSst\n",
        "Mbp, Sst\n",
        "Gene\nMbp\nSst\n",
        '"","x"\n"1","Mbp"\n"2","Sst"\n',
        '"x"\n"1" "Mbp"\n"2" "Sst"\n',
        ",0\n0,Mbp\n1,Sst\n",
        ",p\nMbp,0.1\nSst,0.2\n",
        "cluster,gene\n1,Mbp\n2,Sst\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    assert read_list(tmp_path / "a.csv").tolist() == ["Mbp", "Sst"]


def test_names_come_back_as_they_were_typed(tmp_path):
    (tmp_path / "a.csv").write_text("domain,name\n1.0,'-ve\n2,'s Gravenhage\n3,\n")
    assert read_names(tmp_path / "a.csv") == {"1": "-ve", "2": "'s Gravenhage"}


def test_workbooks_and_gzip(tmp_path):
    table = pd.DataFrame({"barcode": BARCODES, "annotation": LABELS})
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for name in ("a.xlsx", "a.csv.gz"):
        assert read_annotation(tmp_path / name, BARCODES).tolist() == LABELS


def test_numeric_barcodes_keep_their_digits_and_beat_row_numbers(tmp_path):
    barcodes = pd.Index(["1", "2", "007", "1234567890123456789"])
    (tmp_path / "a.csv").write_text(",barcode,label\n1,2,b\n2,1234567890123456789,d\n3,007,c\n")
    assert read_annotation(tmp_path / "a.csv", barcodes).tolist()[1:] == ["b", "c", "d"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"barcode,annotation\n", "no rows"),
        (b"barcode,annotation\nTTTT-1,WM\n", "No barcode .* matches"),
        (CLEAN.encode() + b"AAAC-1,WM\n", "more than once"),
        (b"barcode,a,b\nAAAC-1,1,2\n", "one column of labels"),
        (bytes(range(128, 256)), "UTF-8"),
    ],
)
def test_an_unusable_annotation_names_the_cause(content, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(td.InputError, match=message):
        read_annotation(tmp_path / "a.csv", BARCODES)


@settings(max_examples=25)
@given(
    st.lists(st.floats(-1e5, 1e5), min_size=6, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (";", ".")]),
)
def test_numbers_survive_any_dialect(tmp_path_factory, values, dialect):
    path = tmp_path_factory.mktemp("table") / "xy.csv"
    table = pd.DataFrame({"X": values[:3], "Y": values[3:]}, BARCODES)
    table.to_csv(path, sep=dialect[0], decimal=dialect[1])
    assert read_coordinates(path, BARCODES).to_numpy() == pytest.approx(table.to_numpy())


def test_a_comma_that_may_mark_thousands_is_refused(tmp_path):
    (tmp_path / "xy.csv").write_text('barcode,x,y\nAAAC-1,"1,250",3\nCCGT-1,980,4\n')
    with pytest.raises(td.InputError, match="decimals or thousands"):
        read_coordinates(tmp_path / "xy.csv", BARCODES)


def test_written_text_cannot_run_as_a_formula(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-cmd", "+x", "AAAC-1", "-12", "-3x4", None]
    write_csv(pd.DataFrame({"=name": cells, "value": -1.5}), tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    assert written["'=name"].tolist() == ["'" + cell for cell in cells[:4]] + cells[4:-1] + [""]
    assert (written["value"] == "-1.5").all()
