"""Finding the domains of one section or of a cohort."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from tissuedomains.api import model as model_file
from tissuedomains.api.fitting import fit_cohort
from tissuedomains.api.outcome import deliver
from tissuedomains.cohort.sections import Sections, gather
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import resolve
from tissuedomains.core.workers import connect


def find_domains(
    adata: Sections,
    n_domains: int | str = "auto",
    *,
    preset: str = "default",
    image: Any = None,
    modalities: Mapping[str, Any] | None = None,
    key_added: str = "domain",
    copy: bool = False,
    save_model: str | PathLike[str] | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Any:
    """Find the spatial domains of a section, or the same domains in several.

    Parameters
    ----------
    adata
        Counts, with coordinates in `obsm["spatial"]`. Several sections are a list, a dict by
        sample name, or one AnnData with a column such as `obs["sample"]`.
    n_domains
        How many domains to find, or `"auto"`.
    preset
        `"default"`, or `"paper"` for the published method.
    image
        A file or an array. Without one, the picture in `uns["spatial"]` is used if there is one.
        For several sections, a list in their order or a dict by sample name.
    modalities
        More data by name: a file, an AnnData, a table, an array, `"obs:COLUMN"` or `"obsm:KEY"`.
        For several sections, each may be a list or a dict, as `image` is.
    copy
        Return a copy with the result, and leave `adata` as it is.
    save_model
        Where to write the model, for `predict`.
    scheduler
        A Dask client or a scheduler's address. Its workers then read and reduce the sections.
    **settings
        Any option of `tissuedomains run`, such as `seed=1`, `use_image=False`,
        `channels=["DAPI"]` or `weights={"image": 2}`.

    Writes
    ------
    obs["domain"]
        `"1"`, `"2"`, … in the tissue's order. Missing for a spot that could not be used.
    obs["domain_confidence"]
        From 0 to 1.
    obs["domain_left_out"], obsm["domain_protein"]
        Only where they apply: why a spot has no domain, and an added protein modality.
    obsm["X_domain"], obsm["domain_probabilities"]
        The joint embedding, and each spot's probability of each domain.
    uns["domain"]
        The settings, what was decided from the data, and each modality's share of each domain.

    `key_added` replaces `domain` in these names.
    """
    key = ResultKeys(key_added)
    parts, specimens = gather(
        adata, image, modalities, partial(resolve, "run", preset, n_domains), settings
    )
    if save_model is not None and not Path(save_model).expanduser().parent.is_dir():
        raise InputError(f"The folder of {save_model} does not exist. Create it first.")
    threads = specimens[0].settings.threads
    with own_threads(threads), connect(scheduler, threads) as workers:
        model, outcomes = fit_cohort(specimens, workers, progress or Progress())
        if save_model is not None:
            model_file.save_model(model, save_model)
        return deliver(adata, parts, outcomes, key, copy=copy)
