"""An MkDocs hook that fills in the reference pages from the code."""

import inspect

from typer.testing import CliRunner

import tissuedomains as td
from tissuedomains.cli.app import app

METHODS = ("fit", "predict", "save", "load")


def commands() -> str:
    parts = []
    for name in (command.callback.__name__ for command in app.registered_commands):
        shown = CliRunner().invoke(app, [name, "--help"], prog_name="tissuedomains").stdout
        parts.append(f"## {name}\n\n```text\n{shown.strip()}\n```")
    return "\n\n".join(parts)


def api() -> str:
    named = {f"td.{name}": getattr(td, name) for name in td.__all__}
    named |= {f"td.pl.{name}": getattr(td.pl, name) for name in td.pl.__all__}
    named |= {f"td.Domains.{name}": getattr(td.Domains, name) for name in METHODS}
    parts = []
    for name, function in sorted(named.items(), key=lambda item: item[0].lower()):
        if inspect.isfunction(function) or inspect.ismethod(function) or function is td.Domains:
            own = inspect.signature(function).parameters.values()
            bare = inspect.Signature([one.replace(annotation=one.empty) for one in own])
            text = inspect.getdoc(function) or ""
            parts.append(f"## {name}\n\n```text\n{name}{bare}\n\n{text}\n```")
    return "\n\n".join(parts)


def on_page_markdown(markdown: str, **_: object) -> str:
    for marker, content in {"<!-- commands -->": commands, "<!-- api -->": api}.items():
        if marker in markdown:
            markdown = markdown.replace(marker, content())
    return markdown
