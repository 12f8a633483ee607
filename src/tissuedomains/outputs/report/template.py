"""The page's HTML, with its style and script inside it."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from tissuedomains.cohort.section import Section
from tissuedomains.core import keys
from tissuedomains.outputs.report.identity import COLOURS
from tissuedomains.outputs.report.methods import methods
from tissuedomains.outputs.report.packing import Json, as_json
from tissuedomains.outputs.report.profiles import gradient_table
from tissuedomains.plotting.colours import UNLABELLED

IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
# Viridis at nine even steps. Lines between them are within what an eye can tell.
RAMP = ("440154", "472d7b", "3b528b", "2c728e", "21918c", "28ae80", "5ec962", "addc30", "fde725")


def render(
    samples: Sequence[Section],
    key: keys.ResultKeys,
    overview: Json,
    *,
    has_markers: bool,
    data: Mapping[str, str] = {},
    tests: Sequence[Mapping[str, Any]] = (),
    notes: Sequence[str] = (),
    **more: object,
) -> str:
    """`data` is JSON text by its element's id. `overview` and `more` add to the page's own."""
    record, script = samples[0].adata.uns[key.label], joined_script()
    overview = overview | {
        "noun": key.label,
        "title": f"{key.label.capitalize()}s",
        "sections": [{"name": one.name, "total": one.adata.n_obs} for one in samples],
        "simulated": any(bool(one.adata.uns.get(keys.SIMULATED)) for one in samples),
        "ramp": _ramp(),
        "palette": COLOURS,
        "unlabelled": UNLABELLED,
    }
    paragraph, references = methods(record, has_markers, tests)
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        overview=overview,
        data={"overview": as_json(overview), **data},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        tests=tests,
        gradients=gradient_table(record) if key.position in samples[0].adata.obs else None,
        notes=list(dict.fromkeys([*record["notes"], *notes])),
        methods=paragraph,
        references=references,
        **more,
    )


def joined_script() -> str:
    """The modules in one scope, each after those that it imports. A file cannot fetch others."""
    bodies: dict[str, str] = {}

    def add(name: str) -> None:
        text = resources.files(__package__).joinpath("script", name).read_text("utf-8")
        for imported in IMPORT.findall(text):
            if imported not in bodies:
                add(imported)
        bodies[name] = re.sub("^export ", "", IMPORT.sub("", text), flags=re.MULTILINE)

    add("main.js")
    return "\n".join(bodies.values())


def _ramp() -> list[str]:
    stops = np.array([list(bytes.fromhex(colour)) for colour in RAMP])
    places = np.linspace(0, len(RAMP) - 1, 256)
    shades = np.column_stack([np.interp(places, range(len(RAMP)), one) for one in stops.T])
    return ["#" + shade.tobytes().hex() for shade in shades.round().astype(np.uint8)]
