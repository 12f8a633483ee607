"""The model that finds domains, and the two short calls of it."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from anndata import AnnData

from tissuedomains.api.calls import Call
from tissuedomains.api.results import carried_model, carry_model, record_of
from tissuedomains.cohort.cohort import working_on
from tissuedomains.cohort.sections import Sections, as_list, like
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.options import DomainOptions, File, SectionOptions
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import changed, check_extras, resolve, restored, shared
from tissuedomains.methods import fitting, model_file, predicting
from tissuedomains.methods.model import Model
from tissuedomains.modalities.modality import IMAGE

# A new section is likely to keep its counts and coordinates where the fitted ones did.
ALSO_FOR_NEW_SECTIONS = ("layer", "spatial_key", "threads", "device", "cache")


class Domains:
    """Spatial domains, fitted on some sections and shared by any others.

    Parameters
    ----------
    n_domains
        How many domains to find, or `"auto"`.
    preset
        `"default"` for our own method, or `"paper"` for Proust.
    **options
        Any option of `tissuedomains run`, such as `seed=1`, `use_image=False` or
        `weights={"image": 2}`. `layer` names the counts, `spatial_key` the coordinates, and
        `use_rep` an embedding of your own in `obsm` to fit in place of the counts.
    """

    def __init__(
        self,
        n_domains: int | str = "auto",
        *,
        preset: Literal["default", "paper"] | str = "default",
        **options: Unpack[DomainOptions],
    ) -> None:
        self._resolve, self._options = partial(resolve, "run", preset, n_domains), dict(options)
        self._model: Model | None = None
        check_extras("run", self._resolve(shared(options)))

    def fit(
        self,
        adata: Sections,
        *,
        image: Any = None,
        modalities: Mapping[str, Any] | None = None,
        table_key: str | None = None,
        key_added: str = "domain",
        scheduler: Any = None,
        progress: Progress | None = None,
        **options: Unpack[SectionOptions],
    ) -> Self:
        """Fit the model, and label these sections with it. See `find_domains`."""
        own = self._options | dict(options)
        self._fit(
            Call.of(adata, image, modalities, table_key, own, self._resolve, progress),
            ResultKeys(key_added),
            scheduler,
            False,
        )
        return self

    def _fit(self, call: Call, key: ResultKeys, scheduler: Any, copy: bool) -> list[AnnData]:
        with working_on(call.sections, scheduler, call.progress) as cohort:
            self._model, found = fitting.fit(cohort)
            carry_model(targets := call.deliver(cohort, found, key, copy=copy), key, self._model)
        return targets

    def predict(
        self,
        adata: Sections,
        *,
        image: Any = None,
        modalities: Mapping[str, Any] | None = None,
        table_key: str | None = None,
        key_added: str = "domain",
        copy: bool = False,
        scheduler: Any = None,
        progress: Progress | None = None,
        **options: Unpack[SectionOptions],
    ) -> Any:
        """Label sections with the fitted domains. The arguments are those of `find_domains`.

        Tissue unlike any in the model gets no domain, and `obs["domain_left_out"]` says so.
        """
        model, key = self._fitted, ResultKeys(key_added)
        own = {name: self._options.get(name) for name in ALSO_FOR_NEW_SECTIONS} | dict(options)
        resolver = partial(changed, restored(model.record["settings"]))
        call = Call.of(adata, image, modalities, table_key, own, resolver, progress)
        if IMAGE in model.strands and (settings := call.sections[0].settings).use_image:
            check_extras("predict", settings)
        with working_on(call.sections, scheduler, call.progress) as cohort:
            targets = call.deliver(cohort, predicting.predict(model, cohort), key, copy=copy)
        carry_model(targets, key, model)
        return like(adata, targets) if copy else None

    def save(self, path: File) -> None:
        """Write the model as safetensors. It holds no counts or barcodes."""
        model_file.save_model(self._fitted, _in_a_folder(path))

    @classmethod
    def load(cls, source: File | Sections, *, key: str = "domain") -> Self:
        """From a model's file, a results folder, or sections that a model has labelled."""
        if isinstance(source, str | PathLike):
            model = model_file.load_model(source)
        elif not (model := carried_model(record_of(as_list(source)[0], ResultKeys(key)))):  # type: ignore[assignment]
            raise InputError("This result carries no model. Load the one in its results folder.")
        loaded, settings = cls(), restored(model.record["settings"])
        loaded._model, loaded._resolve = model, partial(changed, settings, task="run")
        return loaded

    @property
    def names(self) -> list[str]:
        """The fitted domains."""
        return list(self._fitted.names)

    @property
    def _fitted(self) -> Model:
        if self._model is None:
            raise InputError("This model has not been fitted. Call fit, or td.Domains.load.")
        return self._model

    def __repr__(self) -> str:
        return f"Domains({'not fitted' if self._model is None else ', '.join(self.names)})"


def _in_a_folder(path: File) -> File:
    if not Path(path).expanduser().parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Create it first.")
    return path


def find_domains(
    adata: Sections,
    n_domains: int | str = "auto",
    *,
    preset: Literal["default", "paper"] | str = "default",
    image: Any = None,
    modalities: Mapping[str, Any] | None = None,
    table_key: str | None = None,
    key_added: str = "domain",
    copy: bool = False,
    save_model: File | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Unpack[DomainOptions],
) -> Any:
    """Find the spatial domains of a section, or the same domains in several.

    Parameters
    ----------
    adata
        Counts, with coordinates in `obsm["spatial"]`, or a SpatialData object. Several sections
        are a list, a dict by sample name, or one AnnData with a column such as `obs["sample"]`.
    n_domains, preset, **options
        As for `Domains`, including `layer`, `use_rep` and `spatial_key`.
    image
        A file or an array. Without one, the picture in `uns["spatial"]` is used if there is one.
        For several sections, a list in their order or a dict by sample name.
    modalities
        More data by name: a file, an AnnData, a table, an array, `"obs:COLUMN"` or `"obsm:KEY"`.
        For several sections, each may be a list or a dict, as `image` is.
    table_key
        The table to fit and label, in a SpatialData object that has several.
    copy
        Return a copy of the AnnData with the result, and leave `adata` as it is.
    save_model
        Where to write the model, for `predict`.
    scheduler
        A Dask client or a scheduler's address. Its workers then read and reduce the sections.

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
    obsm["domain_components"], obsm["domain_votes"]
        What `recut` and `refine` need of the fit.
    uns["domain"]
        The settings, what was decided from the data, and the model.

    `key_added` replaces `domain` in these names. A field of your own under one of them is kept,
    with `_original` added to its name. Decisions about the input are `td.Note` warnings.
    """
    model, key = Domains(n_domains, preset=preset, **options), ResultKeys(key_added)
    path = save_model and _in_a_folder(save_model)
    call = Call.of(adata, image, modalities, table_key, options, model._resolve, progress)
    targets = model._fit(call, key, scheduler, copy)
    if path:
        model.save(path)
    return like(adata, targets) if copy else None


def predict(
    model: File | Domains,
    adata: Sections,
    *,
    image: Any = None,
    modalities: Mapping[str, Any] | None = None,
    table_key: str | None = None,
    key_added: str = "domain",
    copy: bool = False,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Unpack[SectionOptions],
) -> Any:
    """`Domains.predict`, with a model's file or a results folder of `tissuedomains run`."""
    return (model if isinstance(model, Domains) else Domains.load(model)).predict(
        adata,
        image=image,
        modalities=modalities,
        table_key=table_key,
        key_added=key_added,
        copy=copy,
        scheduler=scheduler,
        progress=progress,
        **options,
    )
