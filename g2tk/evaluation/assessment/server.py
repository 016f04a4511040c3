"""The rating site: a Flask application on waitress. Each rater's routes are under a secret token."""

import ipaddress
import logging
import secrets
import socket
from collections.abc import Collection, Sequence
from dataclasses import asdict, fields
from typing import Any
from urllib.parse import urlsplit

import waitress
from flask import Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from g2tk.errors import Error, UsageError
from g2tk.evaluation.assessment.data import RATING_SCALE
from g2tk.evaluation.assessment.database import (
    MAX_COMMENT_LENGTH,
    MAX_NAME_LENGTH,
    Rater,
    RatingDatabase,
    normalize_rater_name,
)
from g2tk.evaluation.assessment.ordering import ChangeStamp
from g2tk.evaluation.pages import render_page
from g2tk.io import write_lines

_MAX_REQUEST_BYTES = 1 << 17
_MAX_CONNECTIONS = 500
_MAX_SAFE_INTEGER = 1 << 53
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}
_INVALID_LINK_MESSAGE = "This is not a valid rater link. Ask the organizer of the study for yours."


def _get_rater_path(rater: Rater) -> str:
    return f"r/{rater.token}/"


def _is_cross_site_request() -> bool:
    fetch_site = request.headers.get("Sec-Fetch-Site")
    if fetch_site:
        return fetch_site not in ("same-origin", "none")
    return bool(request.origin and urlsplit(request.origin).netloc != request.host)


def _parse_change() -> tuple[Any, ChangeStamp]:
    """Return the value and the stamp in the JSON body of the request, or abort with 400."""
    body = request.get_json()
    if not isinstance(body, dict):
        abort(400, "The request body must be a JSON object.")
    stamp = {field.name: body.get(field.name, field.default) for field in fields(ChangeStamp)}
    for key, value in stamp.items():
        if key == "page_id":
            is_valid = isinstance(value, str) and value.isascii()
        else:
            is_valid = type(value) in (int, float) and 0 <= value < _MAX_SAFE_INTEGER
        if not is_valid:
            abort(400, f"Invalid {key}: {value!r}.")
    return body.get("value"), ChangeStamp(**stamp)


def create_app(database: RatingDatabase, invited_raters: Collection[Rater], allowed_hosts: Collection[str]) -> Flask:
    """Create the WSGI application.

    Args:
        database: The study, opened for writing.
        invited_raters: The raters whose links are valid. If empty, visitors register by name.
        allowed_hosts: The accepted values of the Host header, if `invited_raters` is empty.
    """
    app = Flask(__name__, static_folder=None)

    def authenticate_rater(token: str, item_id: int = 1) -> Rater:
        if not 1 <= item_id <= database.item_count:
            abort(404, f"There is no sentence {item_id}.")
        for rater in invited_raters or database.get_raters():
            if secrets.compare_digest(rater.token.encode(), token.encode()):
                return rater
        abort(404, _INVALID_LINK_MESSAGE)

    def build_response(rater: Rater, **content: Any) -> dict[str, Any]:
        return content | {"progress": asdict(database.get_progress(rater)), "server_time": database.clock.get_time()}

    def build_change_response(rater: Rater, kept_value: int | str | None) -> ResponseReturnValue:
        return build_response(rater, kept_value=kept_value), 200 if kept_value is None else 409

    def render_sign_in(**context: Any) -> str:
        rater_names = [rater.name for rater in database.get_raters()]
        return render_page("start", show_form=True, rater_names=rater_names, max_length=MAX_NAME_LENGTH, **context)

    @app.before_request
    def check_origin() -> None:
        # DNS rebinding would make another site same-origin. Tokens protect invited raters from that.
        if not invited_raters and urlsplit(f"//{request.host}").hostname not in allowed_hosts:
            abort(403, "Open the URL that `g2tk assess serve` printed. Other host names are rejected.")
        if request.method not in ("GET", "HEAD") and _is_cross_site_request():
            abort(403, "Cross-site requests are rejected.")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> ResponseReturnValue:
        return render_page("start", error=error.description), error.code or 500

    @app.errorhandler(Error)
    def handle_database_error(error: Error) -> ResponseReturnValue:
        app.logger.error(str(error))
        return render_page("start", error="The database is unavailable. Tell the organizer of the study."), 503

    @app.route("/", methods=["GET", "POST"])
    def handle_sign_in() -> ResponseReturnValue:
        if invited_raters:
            abort(403, _INVALID_LINK_MESSAGE)
        if request.method != "POST":
            return render_sign_in()
        try:
            rater, is_new = database.get_or_create_rater(request.form["name"])
        except UsageError as error:
            return render_sign_in(error=str(error)), 400
        if is_new or request.form.get("resume"):
            return redirect(_get_rater_path(rater), 303)
        return render_sign_in(
            existing_name=rater.name,
            complete_count=database.get_progress(rater).complete_count,
            item_count=database.item_count,
        )

    @app.get("/r/<token>/")
    def get_rating_page(token: str) -> str:
        rater = authenticate_rater(token)
        data = {"itemCount": database.item_count, "resumeItem": database.get_progress(rater).resume_item}
        return render_page("rate", rater=rater.name, scale=RATING_SCALE, max_length=MAX_COMMENT_LENGTH, data=data)

    @app.get("/r/<token>/items/<int:item_id>")
    def get_item(token: str, item_id: int) -> ResponseReturnValue:
        rater = authenticate_rater(token, item_id)
        return build_response(rater, **asdict(database.get_item(rater, item_id)))

    @app.put("/r/<token>/items/<int:item_id>/outputs/<int:output_index>")
    def put_rating(token: str, item_id: int, output_index: int) -> ResponseReturnValue:
        rater = authenticate_rater(token, item_id)
        rating, stamp = _parse_change()
        if type(rating) is not int or rating not in range(len(RATING_SCALE)):
            abort(400, f"The rating must be an integer from 0 to 6, not {rating!r}.")
        try:
            kept_rating = database.set_rating(rater, item_id, output_index, rating, stamp)
        except IndexError:
            abort(404, f"Sentence {item_id} has no output {output_index}.")
        return build_change_response(rater, kept_rating)

    @app.put("/r/<token>/items/<int:item_id>/comment")
    def put_comment(token: str, item_id: int) -> ResponseReturnValue:
        rater = authenticate_rater(token, item_id)
        comment, stamp = _parse_change()
        if not isinstance(comment, str) or len(comment) > MAX_COMMENT_LENGTH:
            abort(400, f"The comment must be a string of at most {MAX_COMMENT_LENGTH} characters.")
        comment = comment.encode(errors="replace").decode()  # SQLite rejects lone surrogates.
        return build_change_response(rater, database.set_comment(rater, item_id, comment, stamp))

    return app


def check_rater_names(names: Sequence[str]) -> None:
    """Raise `UsageError` if one of `names` is invalid, or if two differ only in case and would share a link."""
    first_spellings: dict[str, str] = {}
    for name in map(normalize_rater_name, names):
        if name.casefold() in first_spellings:
            raise UsageError(
                f"--rater {name!r} and --rater {first_spellings[name.casefold()]!r} would share one link and its "
                "ratings. Give each rater a different name."
            )
        first_spellings[name.casefold()] = name


def open_listener(host: str, port: int, loopback_only: bool) -> socket.socket:
    """Return a socket that listens on `host` and `port`.

    Raises:
        UsageError: `loopback_only` is set and `host` is not a loopback address.
        Error: The address cannot be resolved or bound.
    """
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if loopback_only and not ipaddress.ip_address(address[0]).is_loopback:
            raise UsageError(
                f"--host {host} is reachable from other machines, so each rater needs a secret link. Add --rater NAME."
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"cannot listen on {host}, port {port}: {cause}. Give another --host or --port.") from None


def run_server(database: RatingDatabase, listener: socket.socket, host: str, rater_names: Sequence[str]) -> None:
    """Print the URLs to open, then serve until interrupted.

    Args:
        database: The study, opened for writing.
        listener: The socket from `open_listener`.
        host: The host name or address that `listener` was opened with.
        rater_names: The raters to invite. If empty, visitors register by name.
    """
    invited_raters = [database.get_or_create_rater(name)[0] for name in rater_names]
    address, port = listener.getsockname()[:2]
    url_host = f"[{host}]" if ":" in host else host
    if ipaddress.ip_address(address).is_unspecified:
        url_host = socket.gethostname()
    base_url = f"http://{url_host}:{port}/"
    write_lines([f"{base_url}{_get_rater_path(rater)}\t{rater.name}" for rater in invited_raters] or [base_url])
    logging.getLogger("waitress.queue").disabled = True  # It logs a warning for every queued request.
    waitress.serve(
        create_app(database, invited_raters, {"localhost", address, host.lower()}),
        sockets=[listener],
        max_request_body_size=_MAX_REQUEST_BYTES,
        connection_limit=_MAX_CONNECTIONS,
        ident="g2tk",
    )
