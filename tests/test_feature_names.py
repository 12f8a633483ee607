import pandas as pd
import pytest

from tissuedomains.readers.features import (
    feature_names,
    find_features,
    match_features,
    shared_features,
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Cux2", "CUX2"),
        ("HLA-DRA", "HLA.DRA"),
        ("my_probe", "my-probe"),
        ("1110008F13Rik", "X1110008F13Rik"),
        ("ENSG00000141510.17", "ENSG00000141510"),
        ("chr1:100-600", "chr1-100-600"),
    ],
)
def test_spellings_of_one_feature_match(one, other):
    assert match_features(["Gfap", one], [other, "Mbp"]).tolist() == [-1, 0]


def test_different_features_stay_apart():
    wanted = ["TGFδ", "KRT1-1", "CD4+", "123.456", "AL627309.1"]
    assert (match_features(wanted, ["TGFβ", "KRT11", "CD4-", "1234.56", "AL627309.3"]) < 0).all()


def test_genes_that_differ_only_in_case_keep_their_own_columns():
    assert match_features(["dl", "Dl"], ["Dl", "dl"]).tolist() == [1, 0]
    assert match_features(["dl", "Dl"], ["Dl"]).tolist() == [-1, 0]
    assert find_features(["Dl", "dl", "Dl"], pd.Index(["dl", "Dl"])).tolist() == [1, 0, 1]


def test_repeated_symbols_pair_in_order():
    for wanted in (["Tbce", "Tbce"], ["Tbce", "Tbce-1"], ["TBCE", "TBCE #1"]):
        assert match_features(wanted, ["Mbp", "Tbce", "Tbce"]).tolist() == [1, 2]


def test_shared_features_are_spelled_as_in_the_first_panel():
    names, columns = shared_features([pd.Index(["Mbp", "Cux2", "Sst"]), pd.Index(["SST", "MBP"])])
    assert names.tolist() == ["Mbp", "Sst"]
    assert [own.tolist() for own in columns] == [[0, 2], [1, 0]]


def test_a_list_finds_symbols_and_ids():
    var = pd.DataFrame({"gene_name": ["Mbp", None]}, ["ENSMUSG00000041607", "ENSMUSG00000000001"])
    assert feature_names(var).tolist() == ["Mbp", "ENSMUSG00000000001"]
    assert find_features(["MBP", "ENSMUSG00000000001.4", "Sst"], var).tolist() == [0, 1, -1]
