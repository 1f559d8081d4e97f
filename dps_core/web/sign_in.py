"""Accounts in front of every route."""

import re
from datetime import timedelta

from flask import Blueprint, Flask, abort, g, redirect, render_template, request, session
from flask.typing import ResponseReturnValue
from flask.wrappers import Response
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user
from flask_wtf.csrf import CSRFError, CSRFProtect, generate_csrf

from dps_core.errors import InputError
from dps_core.web.context import href, installation, wants_page
from dps_core.workspace.accounts import Account, Accounts, ThrottledError
from dps_core.workspace.settings import Settings

CSRF_COOKIE = "_csrf_token"  # Dash sends its value back in a header
_PUBLIC_ASSETS = ("assets/base.css", "assets/logo.svg")
_MAX_FORM_BYTES = 10_000
_OWN_PAGE = re.compile(r"(/[\w-]+)+(\?[\w=&]+)?")

routes = Blueprint("sign_in", __name__)


class _Session(UserMixin):
    def __init__(self, token: str, account: Account | None = None) -> None:
        self.id = token
        self.account = account


def require_accounts(server: Flask, settings: Settings) -> None:
    server.config.update(
        SESSION_COOKIE_NAME="dps_session",
        SESSION_COOKIE_PATH=settings.path_prefix,
        PERMANENT_SESSION_LIFETIME=timedelta(hours=settings.session_hours),
        WTF_CSRF_TIME_LIMIT=None,  # a token lasts as long as its session
    )
    LoginManager(server).user_loader(_load_session)
    server.before_request(_guard)
    CSRFProtect(server)
    server.after_request(_offer_csrf_token)
    server.register_blueprint(routes, url_prefix=settings.path_prefix)


def _accounts() -> Accounts:
    return Accounts(installation().database)


def _load_session(token: str) -> _Session | None:
    account = _accounts().of_session(token)
    return _Session(token, account) if account else None


def _guard() -> ResponseReturnValue | None:
    public = request.endpoint in ("sign_in.sign_in", "health")
    if public or request.path in map(href, _PUBLIC_ASSETS):
        request.max_content_length = _MAX_FORM_BYTES
        return None
    if current_user.is_authenticated:
        g.account = current_user.account
        return None
    if wants_page():
        session["wanted"] = request.full_path.rstrip("?")
        return redirect(href("/sign-in"))
    return abort(401, "Your session has ended. Sign in again.")


def _offer_csrf_token(response: Response) -> Response:
    if "account" in g and request.method == "GET" and response.mimetype == "text/html":
        settings = installation().settings
        response.set_cookie(
            CSRF_COOKIE,
            generate_csrf(),
            path=settings.path_prefix,
            secure=settings.behind_proxy,
            samesite="Strict",
        )
    return response


@routes.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    if request.method != "POST":
        return _form()
    name, password = request.form.get("name", ""), request.form.get("password", "")
    hours = installation().settings.session_hours
    try:
        token = _accounts().sign_in(name, password, request.remote_addr or "", hours)
    except InputError as error:
        return _form(str(error)), 429 if isinstance(error, ThrottledError) else 401
    wanted = session.get("wanted", "")
    session.clear()
    login_user(_Session(token))
    return redirect(wanted if _OWN_PAGE.fullmatch(wanted) else href("/"), 303)


@routes.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    _accounts().sign_out(current_user.id)
    logout_user()
    return redirect(href("/sign-in"), 303)


@routes.errorhandler(CSRFError)
def _stale_form(error: CSRFError) -> ResponseReturnValue:
    return _form("This form had expired, or the browser refuses cookies. Try again."), 400


def _form(error: str = "") -> str:
    return render_template("sign_in.html", error=error, any_account=_accounts().all(), href=href)
