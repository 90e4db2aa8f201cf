"""The templates, and what every page is given."""

import uuid
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from batonpass.types.usage import show_cost
from batonpass.web.guard import IDENTITY
from batonpass.web.pages import text, words
from batonpass.web.problems import Problem
from batonpass.web.site import prefix_of, site_of

SOON = timedelta(hours=1)
TITLES = {401: "Please sign in", 403: "You do not have access", 404: "There is nothing here"}


def link(page: str, /, **query: Any) -> str:
    """A page's relative address. Empty parameters are left out."""
    given = urlencode({name: each for name, each in query.items() if each})
    return f"{page}?{given}" if given else page


templates = Environment(
    loader=PackageLoader("batonpass.web.pages"),
    autoescape=True,
    finalize=text.spelt_out,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {"link": link, "words": words, "zip": zip}
# A form carries a new id for what it makes, so that sending it twice makes only one.
templates.globals["new_id"] = lambda: uuid.uuid4().hex[:12]
templates.filters |= {
    "as_json": text.as_json,
    "cost": show_cost,
    "counted": text.counted,
    "duration": text.duration,
    "from_now": text.from_now,
    "in_words": text.in_words,
    "marked": text.marked,
}
templates.tests |= {
    "web_address": text.is_web_address,
    "table": text.is_table,
    "soon": lambda moment: moment - datetime.now(UTC) < SOON,
}


def render(http: Request, template: str, status: int = 200, **values: Any) -> Response:
    frame = {
        "prefix": prefix_of(http),
        "identity": http.scope.get(IDENTITY),
        "can_sign_out": site_of(http).has_sign_in_page,
    }
    return HTMLResponse(templates.get_template(template).render(frame | values), status)


def redirect(page: str, /, **query: Any) -> Response:
    return RedirectResponse(link(page, **query), 303)


async def _posted(http: Request) -> FormData:
    form = await http.form(max_part_size=site_of(http).max_body_bytes)
    typed = (each for name, each in form.items() if name in ("reason", "text") or "field-" in name)
    http.state.typed = [each for each in typed if isinstance(each, str) and each.strip()]
    return form


Posted = Annotated[FormData, Depends(_posted)]
"""A route's parameter: the form. Should the route fail, the error page gives its text back."""


def text_in(form: FormData, name: str) -> str:
    value = form.get(name)
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else ""


def error_page(http: Request, problem: Problem) -> Response:
    title = TITLES.get(problem.status, "That did not work")
    typed = getattr(http.state, "typed", [])
    return render(http, "problem.html", problem.status, title=title, problem=problem, typed=typed)
