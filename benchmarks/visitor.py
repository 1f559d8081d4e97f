"""A user without a browser: it keeps a page's components and calls their callbacks as Dash does."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import requests


def key_of(component_id: Any) -> str:
    if isinstance(component_id, str) and not component_id.startswith("{"):
        return component_id
    return json.dumps(_parsed(component_id), sort_keys=True, separators=(",", ":"))


def components_in(tree: Any) -> Iterator[dict[str, Any]]:
    """The props of each component that has an ID."""
    if isinstance(tree, dict):
        if "namespace" in tree and "id" in tree.get("props", {}):
            yield tree["props"]
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        if isinstance(branch, dict | list):
            yield from components_in(branch)


def outputs_of(callback: dict[str, Any]) -> list[dict[str, str]]:
    names = [] if callback.get("no_output") else callback["output"].strip(".").split("...")
    return [dict(zip(("id", "property"), name.rsplit(".", 1), strict=True)) for name in names]


class Visitor:
    def __init__(self, url: str, *, runs_jobs: bool = True) -> None:
        self.url = url
        self.http = requests.Session()
        self.http.trust_env = False
        self.runs_jobs = runs_jobs
        self.shell: dict[str, dict[str, Any]] = {}
        self.components: dict[str, dict[str, Any]] = {}
        self.callbacks: list[dict[str, Any]] = []

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        token = {"X-CSRFToken": self.http.cookies.get("_csrf_token") or ""}
        headers = token | options.pop("headers", {})
        return self.http.request(method, self.url + path, headers=headers, timeout=120, **options)

    def sign_in(self, name: str, password: str) -> None:
        token = re.findall(r'name="csrf_token" value="(.+?)"', self.request("GET", "/sign-in").text)
        form = {"name": name, "password": password, "csrf_token": token[0]}
        self.request("POST", "/sign-in", data=form).raise_for_status()
        self.reload()

    def reload(self) -> None:
        self.end_id = re.findall(r'"end_id":\s*"(.+?)"', self.request("GET", "/").text)[0]
        layout = self.request("GET", "/_dash-layout").json()
        self.shell = {key_of(props["id"]): props for props in components_in(layout)}
        self.components = dict(self.shell)
        listed = self.request("GET", "/_dash-dependencies").json()
        self.callbacks = [callback for callback in listed if not callback["clientside_function"]]

    def upload(self, kind: str, name: str, content: bytes) -> str:
        named = {"X-File-Name": quote(name)}
        answer = self.request("PUT", f"/upload/{kind}", data=content, headers=named)
        answer.raise_for_status()
        return answer.json()["id"]

    def open(self, address: str) -> None:
        path, mark, query = address.partition("?")
        self.components = dict(self.shell)
        self.components["location"].update(pathname=path, search=mark + query)
        self.components["_pages_location"]["search"] = mark + query
        self.set("_pages_location", "pathname", path)

    def click(self, component_id: Any) -> None:
        self.set(component_id, "n_clicks", (self.get(component_id, "n_clicks") or 0) + 1)

    def poll_jobs(self) -> None:
        self.set("jobs-timer", "n_intervals", 1)

    def get(self, component_id: Any, prop: str) -> Any:
        return self.components[key_of(component_id)].get(prop)

    def set(self, component_id: Any, prop: str, value: Any) -> None:
        """Change a prop, and run every callback that follows from it."""
        changed, fresh = self._apply({key_of(component_id): {prop: value}})
        for _ in range(8):
            due = [
                (callback, body)
                for callback in self.callbacks
                for body in self.bodies(callback, changed)
                if body["changedPropIds"] or _starts_with_page(callback, body, fresh)
            ]
            changed, fresh = set(), set()
            for callback, body in due:
                more, new = self._apply(self._call(callback, body))
                changed |= {prop for prop in more if prop not in body["changedPropIds"]}
                fresh |= new

    def bodies(self, callback: dict[str, Any], changed: Any = ()) -> Iterator[dict[str, Any]]:
        """The requests that the callback could make on this page: one for each MATCH."""
        parts = {"outputs": outputs_of(callback), **{p: callback[p] for p in ("inputs", "state")}}
        for match in self._matches(callback["inputs"]):
            body: Any = {p: [self._resolve(one, match) for one in parts[p]] for p in parts}
            if any(None in found for found in body.values()):
                continue
            if len(body["outputs"]) == 1 and not callback["output"].startswith(".."):
                body["outputs"] = body["outputs"][0]
            inputs = [f"{key_of(one['id'])}.{one['property']}" for one in _flat(body["inputs"])]
            triggers = [name for name in inputs if name in changed]
            yield {**body, "output": callback["output"], "changedPropIds": triggers}

    def send(self, body: dict[str, Any]) -> requests.Response:
        path = f"/_dash-update-component?endId={quote(self.end_id)}"
        return self.request("POST", path, json=body)

    def _call(self, callback: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
        if callback["background"] and not self.runs_jobs:
            return {}
        answer = self.send(body)
        answer.raise_for_status()
        content = answer.json() if answer.content else {}
        return content.get("response", {}) | content.get("sideUpdate", {})

    def _apply(self, updates: dict[str, dict[str, Any]]) -> tuple[Any, Any]:
        changed, fresh = set(), set()
        for name, props in updates.items():
            key = key_of(name)
            self.components.get(key, {}).update(props)
            changed |= {f"{key}.{prop}" for prop in props}
            new = {key_of(part["id"]): part for part in components_in(props.get("children"))}
            self.components |= new
            fresh |= set(new)
        return changed, fresh

    def _matches(self, inputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for pattern in (_parsed(one["id"]) for one in inputs):
            if isinstance(pattern, dict) and ["MATCH"] in pattern.values():
                names = [name for name, value in pattern.items() if value == ["MATCH"]]
                return [{name: found[name] for name in names} for found in self._like(pattern)]
        return [{}]

    def _like(self, pattern: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            found
            for found in (props["id"] for props in self.components.values())
            if isinstance(found, dict) and found.keys() == pattern.keys()
            if all(isinstance(value, list) or found[key] == value for key, value in pattern.items())
        ]

    def _resolve(self, wanted: dict[str, Any], match: dict[str, Any]) -> Any:
        def described(found: Any) -> dict[str, Any]:
            value = self.components.get(key_of(found), {}).get(wanted["property"])
            return {"id": found, "property": wanted["property"], "value": value}

        target = _parsed(wanted["id"])
        if isinstance(target, dict):
            target = {k: match.get(k) if v == ["MATCH"] else v for k, v in target.items()}
            if ["ALL"] in target.values():
                return [described(found) for found in self._like(target)]
        present = key_of(target) in self.components or wanted.get("allow_optional")
        return described(target) if present else None


def _parsed(component_id: Any) -> Any:
    is_json = isinstance(component_id, str) and component_id.startswith("{")
    return json.loads(component_id) if is_json else component_id


def _flat(items: Any) -> list[dict[str, Any]]:
    return [one for item in items for one in _flat(item)] if isinstance(items, list) else [items]


def _starts_with_page(callback: dict[str, Any], body: dict[str, Any], fresh: set[str]) -> bool:
    used = _flat([body["inputs"], body["outputs"]])
    return not callback["prevent_initial_call"] and any(key_of(one["id"]) in fresh for one in used)
