"""The response to an exception: JSON for a program, and a page or the sign-in for a browser."""

import inspect
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from batonpass.web.problems import for_customer, problem_of
from batonpass.web.site import CHAT_FOLDER, path_of, prefix_of, site_of


async def error_response(request: Request, error: Exception) -> Response:
    site, path = site_of(request), path_of(request)
    problem = problem_of(error, reading=request.method == "GET")
    if path.startswith(CHAT_FOLDER):
        problem = for_customer(problem)
    wants_page = "text/html" in request.headers.get("accept", "")
    if wants_page and problem.status == 401 and site.has_sign_in_page and request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        back = urlencode({"next": quote(path) + (f"?{query}" if query else "")})
        return RedirectResponse(f"{prefix_of(request)}/sign-in?{back}", 303)
    response: Response = JSONResponse(problem.body, problem.status)
    if wants_page and site.error_page and not path.startswith("/api/"):
        page = site.error_page(request, problem)
        response = await page if inspect.isawaitable(page) else page
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if problem.status == 401:
        response.headers.setdefault("WWW-Authenticate", "Bearer")
    elif problem.status in (429, 503):
        response.headers["Retry-After"] = "5"
    return response
