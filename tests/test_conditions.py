"""Tests between conditions, on simulated cohorts."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from builders import cohort, layered, pooled_ari
from scipy import stats

import tissuedomains as td


def labelled(sizes, **columns):
    """A section without counts for each row of domain sizes."""
    sections = []
    for number, row in enumerate(sizes):
        obs = pd.DataFrame({"domain": np.repeat(list("abc"), row)}).rename(str)
        sections.append(AnnData(obs=obs.assign(**{k: v[number] for k, v in columns.items()})))
    return sections


def share_tests(sections, **options):
    return td.compare_conditions(sections, genes=False, **options).shares


def random_sizes(seed, count):
    sizes = np.random.default_rng(seed).integers(200, 2000, (count, 3))
    return sizes, np.arcsin(np.sqrt(sizes / sizes.sum(axis=1, keepdims=True)))


@pytest.mark.parametrize("seed", range(3))
def test_shares_match_scipys_t_tests(seed):
    (sizes, angles), conditions = random_sizes(seed, 10), list("xxxxxyyyyy")
    found = share_tests(labelled(sizes, condition=conditions))
    expected = stats.ttest_ind(angles[5:], angles[:5])
    np.testing.assert_allclose(found["score"], expected.statistic)
    np.testing.assert_allclose(found["p_adjusted"], stats.false_discovery_control(expected.pvalue))
    paired = share_tests(labelled(sizes, condition=conditions, donor=list("1234512345")))
    np.testing.assert_allclose(paired["p_value"], stats.ttest_rel(angles[5:], angles[:5]).pvalue)


def test_more_sections_of_a_donor_are_no_more_replicates():
    sizes, columns = random_sizes(0, 4)[0], {"condition": list("xxyy"), "donor": list("1234")}
    once, thrice = (share_tests(labelled(sizes, **columns) * copies) for copies in (1, 3))
    pd.testing.assert_frame_equal(once, thrice)


@pytest.mark.parametrize("column", ["patient", "Mouse ID", "subject.id", "AnimalID"])
def test_the_usual_words_for_a_donor_name_the_replicates(column):
    sizes, conditions, donors = random_sizes(0, 5)[0], list("xxxyy"), list("11234")
    sections = labelled(sizes, condition=conditions, **{column: donors})
    expected = share_tests(labelled(sizes, condition=conditions, donor=donors))
    pd.testing.assert_frame_equal(share_tests(sections), expected)
    expected = share_tests(labelled(sizes, condition=conditions))
    pd.testing.assert_frame_equal(share_tests(sections, donor="sample"), expected)


def test_a_covariate_explains_a_difference_and_the_control_can_be_chosen():
    ages = np.array([20, 30, 41, 52, 48, 60, 71, 80])
    sizes = np.column_stack([ages * 100 + [0, 200] * 4, 9000 - ages * 100, [500] * 8])
    sections = labelled(sizes, group=["Old"] * 4 + ["new", "NEW"] * 2, age=ages)
    plain = share_tests(sections, condition="group", control="New")
    assert (plain["condition"][0], plain["control"][0]) == ("Old", "new")
    assert (
        plain["p_value"][0]
        < 0.05
        < share_tests(sections, condition="group", covariates=["age"])["p_value"][0]
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"condition": "xxxy"}, {}, "2 replicates"),
        ({"condition": "xxyy", "donor": "1122"}, {}, "2 replicates"),
        ({"condition": "xxyy", "sex": "ffmm"}, {"covariates": ["sex"]}, "cannot be told apart"),
        ({"condition": "xxyy"}, {"control": "z"}, "No sample has"),
        ({"condition": "xxyy", "donor": ["1", "2", "3", None]}, {}, "column 'donor'"),
        ({"condition": "xxyy", "patient": ["1", "2", "3", None]}, {}, "column 'patient'"),
        ({"condition": "xxyy", "patient": "1212", "mouse": "1234"}, {}, "--donor"),
        ({}, {}, "column 'condition'"),
    ],
)
def test_a_design_that_cannot_be_tested_says_why(columns, options, message):
    with pytest.raises(td.InputError, match=message):
        share_tests(labelled(random_sizes(0, 4)[0], **columns), **options)


def test_a_changed_domain_stays_shared_and_its_genes_are_found():
    sections = cohort([layered()] * 6, changed=(3, 4, 5), batch=0.15, n_genes=300, side=18)
    for number, one in enumerate(sections):
        one.obs["condition"] = "treated" if number > 2 else "control"
    td.find_domains(sections, 4)
    assert pooled_ari(sections) > 0.97
    genes = td.compare_conditions(sections).genes
    found = genes[genes["p_adjusted"] < 0.05]
    is_true = (found["domain"] == "3") & found["feature"].isin(sections[0].var_names[:50])
    assert is_true.sum() >= 45
    assert is_true.mean() > 0.8
    assert found["log2_fold_change"][is_true].median() == pytest.approx(np.log2(3), abs=0.3)
