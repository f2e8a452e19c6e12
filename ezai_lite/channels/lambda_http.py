"""Lambda's HTTP events as WSGI environs, and responses in the form that each sender expects.

Function URLs and HTTP APIs send payload format 2.0. REST APIs send 1.0, and a load balancer a variant of it.
"""

from __future__ import annotations

import base64
import io
from urllib.parse import unquote, urlencode

from .exchange import Environ, Json, Response


def is_http(event: Json) -> bool:
    context = event.get("requestContext")
    return "httpMethod" in event or "rawPath" in event or (isinstance(context, dict) and "http" in context)


def environ_of(event: Json) -> Environ:
    context = event.get("requestContext") or {}
    http = context.get("http") or {}
    path = event.get("rawPath") or event.get("path") or http.get("path") or "/"
    if proxy := (event.get("pathParameters") or {}).get("proxy"):  # a route such as /agent/{proxy+}
        path = "/" + proxy
    elif http and path.startswith(f"/{context.get('stage')}/"):
        path = path[len(context["stage"]) + 1 :]
    text = event.get("body") or ""
    body = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode("utf-8", "replace")
    headers = _headers(event)
    address = http.get("sourceIp") or (context.get("identity") or {}).get("sourceIp", "")
    if _is_from_balancer(event):  # it adds the last entry; the client wrote any others
        address = headers.get("HTTP_X_FORWARDED_FOR", "").rpartition(",")[2].strip()
    return {
        **headers,
        "REQUEST_METHOD": http.get("method") or event.get("httpMethod", "GET"),
        "PATH_INFO": unquote(path.encode("utf-8", "replace").decode("latin-1"), "latin-1"),
        "QUERY_STRING": event.get("rawQueryString") or _query(event),
        "REMOTE_ADDR": address,
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
    }


def reply_to(event: Json, response: Response) -> Json:
    with response:
        body = b"".join(response).decode()  # Python's runtime cannot stream, so events come all at once
    reply: Json = {"statusCode": response.status, "body": body, "isBase64Encoded": False}
    # A load balancer reads only the form that it sent.
    if _is_from_balancer(event) and event.get("multiValueHeaders") is not None:
        reply["multiValueHeaders"] = {name: [value] for name, value in response.headers.items()}
    else:
        reply["headers"] = response.headers
    return reply


def _is_from_balancer(event: Json) -> bool:
    return "elb" in (event.get("requestContext") or {})


def _headers(event: Json) -> dict[str, str]:
    headers = dict(event.get("headers") or {})
    for name, values in (event.get("multiValueHeaders") or {}).items():
        separator = "; " if name.lower() == "cookie" else ", "
        headers.setdefault(name, separator.join(values))
    if event.get("cookies"):
        headers["cookie"] = "; ".join(event["cookies"])
    # With an underscore, a client's header could pass for one that a proxy sets.
    return {"HTTP_" + name.upper().replace("-", "_"): headers[name] for name in headers if "_" not in name}


def _query(event: Json) -> str:
    lists = event.get("multiValueQueryStringParameters") or {}
    pairs = [(name, value) for name, values in lists.items() for value in values]
    pairs = pairs or list((event.get("queryStringParameters") or {}).items())
    if _is_from_balancer(event):  # it passes them on still encoded
        return "&".join(f"{name}={value}" for name, value in pairs)
    return urlencode(pairs)
