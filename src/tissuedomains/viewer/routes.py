"""The viewer's addresses. None of them takes a path: they reach only the opened result."""

import io
import json
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tissuedomains.core.errors import InputError
from tissuedomains.outputs.report.packing import Json
from tissuedomains.outputs.tables import write_csv
from tissuedomains.viewer.requests import FigureRequest, SaveRequest, item, parsed, parsed_step
from tissuedomains.viewer.workspace import FolderExists, Workspace

SECTION = "/sections/{index:int}"


def application(workspace: Workspace) -> Starlette:
    routes: list[Route] = []

    def route(path: str, method: str = "GET") -> Callable[[Callable[..., Response]], None]:
        """The work runs off the event loop, so tiles keep coming while domains are refitted."""

        def add(answer: Callable[..., Response]) -> None:
            async def endpoint(request: Request) -> Response:
                given: dict[str, Any] = dict(request.path_params)
                if "index" in given:
                    item(workspace.sections, given["index"])
                if method == "POST":
                    given["body"] = await request.json()
                return await run_in_threadpool(answer, **given)

            routes.append(Route(path, endpoint, methods=[method]))

        return add

    @route("/")
    def page() -> Response:
        return HTMLResponse(workspace.page())

    @route(SECTION)
    def section(index: int) -> Response:
        return JSONResponse(workspace.opened(index).packed)

    @route(SECTION + "/labelling")
    def labelling(index: int) -> Response:
        return JSONResponse(workspace.labelling(index))

    @route(SECTION + "/details")
    def details(index: int) -> Response:
        warming = BackgroundTask(workspace.editor(index).warm_up)
        return JSONResponse(workspace.details(index), background=warming)

    @route(SECTION + "/suggestions")
    def suggestions(index: int) -> Response:
        return JSONResponse(workspace.suggestions(index))

    @route(SECTION + "/barcodes/{spot:int}")
    def barcode(index: int, spot: int) -> Response:
        row = item(workspace.opened(index).contents.layout.shown, spot)
        return JSONResponse(str(workspace.sections[index].adata.obs_names[row]))

    @route(SECTION + "/features/{assay:int}/{number:int}")
    def feature(index: int, assay: int, number: int) -> Response:
        opened = workspace.opened(index)
        values = opened.feature(assay, number)[opened.contents.layout.shown]
        return Response(values.astype("<f4").tobytes(), media_type="application/octet-stream")

    @route(SECTION + "/tiles/{level:int}/{column:int}/{row:int}")
    def tile(index: int, level: int, column: int, row: int) -> Response:
        return Response(workspace.opened(index).tile(level, column, row), media_type="image/jpeg")

    @route(SECTION + "/marks.csv")
    def marks(index: int) -> Response:
        write_csv(workspace.editor(index).marks_table(), text := io.StringIO())
        return Response(text.getvalue(), media_type="text/csv")

    @route(SECTION + "/edits", "POST")
    def edit(index: int, body: Json) -> Response:
        workspace.edit(index, parsed_step(body))
        writing = BackgroundTask(workspace.editor(index).write_marks)
        return JSONResponse(workspace.labelling(index), background=writing)

    @route(SECTION + "/figure", "POST")
    def figure(index: int, body: Json) -> Response:
        drawn = workspace.figure(index, parsed(FigureRequest, body))
        return Response(drawn, media_type="application/octet-stream")

    @route("/save", "POST")
    def save(body: Json) -> Response:
        return JSONResponse(str(workspace.save(parsed(SaveRequest, body))))

    def refusal(status: int) -> Callable[[Request, Exception], Response]:
        return lambda _, error: PlainTextResponse(str(error), status)

    statuses = {FolderExists: 409, InputError: 400, json.JSONDecodeError: 400, OSError: 507}
    handlers = {kind: refusal(status) for kind, status in statuses.items()}
    return Starlette(routes=routes, exception_handlers=handlers)
