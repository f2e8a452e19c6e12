"""A channel of your own: each signed POST starts a run.

The sender sets X-Timestamp to the time in seconds since 1970, and X-Signature to the hex HMAC-SHA256 of
"TIMESTAMP.BODY" under WEBHOOK_SECRET. The signature names the run, so with a store a replay does nothing.
"""

import hmac
import json
import logging
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ezai_lite import ConfigError, EzaiError

MAX_BODY_BYTES = 1_000_000
MAX_AGE_S = 300


class Webhook:
    name = "webhook"

    def serve(self, agent, stop):
        secret = os.environ.get("WEBHOOK_SECRET", "").strip()
        if not secret:
            raise ConfigError("the webhook channel needs WEBHOOK_SECRET; set it to the sender's secret")
        with ThreadingHTTPServer(
            ("127.0.0.1", int(os.environ.get("WEBHOOK_PORT", 8081))), Delivery
        ) as server:
            server.agent, server.secret = agent, secret.encode()
            server.timeout = 0.1
            server.daemon_threads = False  # so that closing waits for runs under way
            while not stop.is_set():
                server.handle_request()


class Delivery(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self):
        try:
            size, sent_at = int(self.headers["Content-Length"]), int(self.headers["X-Timestamp"])
        except (TypeError, ValueError):
            return self.reply(400, error="Content-Length and X-Timestamp must be numbers")
        if not 0 < size <= MAX_BODY_BYTES:
            return self.reply(413, error=f"the body must have 1 to {MAX_BODY_BYTES:,} bytes")
        body = self.rfile.read(size)
        signature = hmac.new(self.server.secret, b"%d.%b" % (sent_at, body), "sha256").hexdigest()
        is_signed = hmac.compare_digest(signature.encode(), self.headers.get("X-Signature", "").encode())
        if not is_signed or abs(time.time() - sent_at) > MAX_AGE_S:
            return self.reply(401, error="the signature is wrong or too old")
        try:
            event = body.decode("utf-8-sig", "replace")
            result = self.server.agent.run(event, run_id=f"webhook:{signature}", trigger="webhook")
        except EzaiError as error:
            logging.getLogger("webhook").error("the run failed: %s", error)
            return self.reply(500, error="the run failed")
        return self.reply(200, output=result.text, status=result.status)

    def reply(self, code, **fields):
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(fields).encode())


webhook = Webhook()
