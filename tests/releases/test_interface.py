"""No route, field, Python name or flag of a release is gone, unless the changelog says so."""

import pytest

from tests.releases.fixtures import RELEASES, differences, load
from tests.releases.interface import command_flags, python_names

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)

REMOVED = {"rules", "incumbent_recipe"}
"""Names that were taken away on purpose. Those that the manual showed are in the changelog."""
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")


def flatten(schema, document, place, places):
    """Record in `places` the types, values, bounds and default of each part of a JSON schema."""
    own = places.setdefault(place, {"type": set(), "enum": set()})
    kinds = schema.get("type", [])
    own["type"] |= {kinds} if isinstance(kinds, str) else set(kinds)
    own["enum"] |= {*schema.get("enum", ()), *([schema["const"]] if "const" in schema else ())}
    own |= {key: schema[key] for key in ("default", *UPPER_BOUNDS, *LOWER_BOUNDS) if key in schema}
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        flatten(document["components"]["schemas"][name], document, (*place, name), places)
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        flatten(choice, document, place, places)
    for name, field in schema.get("properties", {}).items():
        flatten(field, document, (*place, name), places)
        places[*place, name]["required"] = name in schema.get("required", ())
    for key in ("items", "additionalProperties", "contentSchema"):
        if isinstance(schema.get(key), dict):
            flatten(schema[key], document, (*place, key), places)


def requests_and_answers(document):
    requests, answers = {}, {}
    for path, operations in document["paths"].items():
        for verb, operation in operations.items():
            route = (f"{verb} {path} ({operation['operationId']})",)
            flatten({}, document, route, requests)
            for parameter in operation.get("parameters", ()):
                place = (*route, f"{parameter['name']} in {parameter['in']}")
                flatten(parameter["schema"], document, place, requests)
                requests[place]["required"] = parameter.get("required", False)
            for media, body in operation.get("requestBody", {}).get("content", {}).items():
                flatten(body["schema"], document, (*route, media), requests)
            for status, response in operation["responses"].items():
                flatten({}, document, (*route, status), answers)
                for media, body in response.get("content", {}).items():
                    flatten(body["schema"], document, (*route, status, media), answers)
    # The document's example of `GET /v1/methods` is the real answer.
    (catalogue,) = document["components"]["schemas"]["Catalogue"]["examples"]
    for method in catalogue["methods"]:
        flatten(method["params"], document, ("method", method["name"]), requests)
    for metric in catalogue["metrics"]:
        flatten({"enum": metric["tasks"]}, document, ("metric", metric["name"]), requests)
    return requests, answers


def removed(old, new):
    for place, before in old.items():
        if REMOVED.intersection(place):
            continue
        if (now := new.get(place)) is None:
            yield place, "is gone"
        elif lost := (before["type"] - now["type"]) | (
            now["enum"] and before["enum"] - now["enum"]
        ):
            yield place, f"lost {lost}"


def stricter(old, new):
    for place, now in new.items():
        before = old.get(place, {})
        if now.get("required") and not before.get("required") and place[:-1] in old:
            yield place, "is newly required"
        if not before:
            continue
        if before.get("default") is not None and before["default"] != now.get("default"):
            yield place, "has another default"
        for sign, bounds in ((1, UPPER_BOUNDS), (-1, LOWER_BOUNDS)):
            for key in now.keys() & bounds:
                if key not in before or sign * now[key] < sign * before[key]:
                    yield place, f"has a tighter {key}"


def test_the_openapi_document_removes_nothing(release, servers):
    old_requests, old_answers = requests_and_answers(load(release / "openapi.json"))
    requests, answers = requests_and_answers(servers(release, "sqlite").get("/openapi.json").json())
    assert not [*removed(old_requests, requests), *stricter(old_requests, requests)]
    # An answer that is no longer null breaks nothing.
    assert not [gone for gone in removed(old_answers, answers) if gone[1] != "lost {'null'}"]
    promised = [place for place, before in old_answers.items() if before.get("required")]
    assert not [place for place in promised if not answers[place]["required"]]


def broken_calls(old, new, keywords):
    """Why a call that fitted the old signature may not fit the new one."""
    by_name = {parameter["name"]: parameter for parameter in new}
    kinds = {parameter["kind"] for parameter in new}
    for position, before in enumerate(old):
        name, kind, now = before["name"], before["kind"], by_name.get(before["name"])
        if kind == "VAR_KEYWORD":
            # It may become explicit arguments.
            if kind not in kinds and (missing := keywords - by_name.keys() - REMOVED):
                yield f"no longer takes {sorted(missing)}"
        elif now is None:
            yield f"no longer takes {name}"
        elif kind != "KEYWORD_ONLY" and (now["kind"], new.index(now)) != (kind, position):
            yield f"takes {name} in another place"
        elif "default" in before and before["default"] != now.get("default"):
            yield f"has another default for {name}"
    known = {parameter["name"] for parameter in old}
    for now in new:
        if now["name"] not in known and "default" not in now and "VAR" not in now["kind"]:
            yield f"requires {now['name']}"


def test_every_public_python_name_takes_what_it_took(release):
    schemas = load(release / "client_schemas.json")
    spec, options = (set(schemas[name]["properties"]) for name in ("spec", "options"))
    # By the name of the `**` parameter that stands for them.
    keywords = {"spec": spec, "options": options, "arguments": spec | options}
    today, faults = python_names(), []
    for name, old in load(release / "python_names.json").items():
        assert name in today
        new = today[name]
        for key in ("bases", "attributes"):
            faults += [f"{name} lost {lost}" for lost in old.get(key, ()) if lost not in new[key]]
        old_calls, new_calls = (entry.get("methods", entry) for entry in (old, new))
        for call, signature in old_calls.items():
            taken = keywords.get(signature[-1]["name"], set())
            if name == "select":
                taken = taken - {"continue_from"}  # It has always refused this one.
            reasons = broken_calls(signature, new_calls.get(call, []), taken)
            faults += [f"{name}.{call} {reason}" for reason in reasons]
    assert not faults


def test_every_command_takes_the_flags_that_it_took(release):
    old, new = load(release / "command_flags.json"), command_flags()
    assert not differences(old, new, ignore={"required"})
    for command, flags in old.items():
        required = {flag for flag, described in new[command].items() if described["required"]}
        assert required <= {flag for flag, described in flags.items() if described["required"]}
