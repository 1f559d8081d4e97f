"""One user and no sign-in, which is safe only while no other site can reach the server."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Flask, abort, g, request

from dps_core.workspace.accounts import LOCAL

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def admit_this_machine_only(server: Flask) -> None:
    @server.before_request
    def guard() -> None:
        own_origin = f"http://{request.host}"
        if (
            not is_loopback(urlsplit(own_origin).hostname)
            or request.headers.get("Origin", own_origin) != own_origin
            or any(header in request.headers for header in _PROXY_HEADERS)
        ):
            abort(403, "This DPS serves its own machine only. Host it with accounts to share it.")
        g.account = LOCAL
