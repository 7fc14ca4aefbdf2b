"""Ask Sluice before sending mail: python3 check.py CLIENT COUNT"""

import json
import os
import sys
import urllib.error
import urllib.request

SLUICE: str = os.environ.get("SLUICE_URL", "http://127.0.0.1:8081")


def may_send(client: str, mails: int) -> tuple[bool, str]:
    question = json.dumps({"rule": "mail", "key": client, "cost": mails}).encode()
    try:
        with urllib.request.urlopen(f"{SLUICE}/v1/check", question, timeout=5) as reply:
            return True, f"{json.load(reply).get('remaining')} left"
    except urllib.error.HTTPError as reply:
        if reply.code not in (413, 429):
            raise
        return False, json.load(reply)["error"]["message"]


if __name__ == "__main__":
    allowed, note = may_send(sys.argv[1], int(sys.argv[2]))
    print("allowed:" if allowed else "refused:", note)
