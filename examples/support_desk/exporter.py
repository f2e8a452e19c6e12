"""Stands in for a slow export service: it does the queued jobs, and reports each to its webhook."""

import json
from pathlib import Path

import requests

for path in sorted((Path(__file__).parent / ".ezai" / "exports").glob("*.json")):
    job = json.loads(path.read_text())
    export = {"rows": 812, "url": f"https://files.example.com/orders-{job['month']}.csv"}
    try:
        reply = requests.post(job["webhook"], json=export, timeout=10)
    except requests.RequestException:
        print(f"{job['month']}: the desk is down; the job stays queued")
        continue
    print(f"{job['month']}: the desk answered {reply.status_code}")
    if reply.status_code in (202, 404, 409):  # it is stored, or nobody waits for it now
        path.unlink()
