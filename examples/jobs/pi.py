#!/usr/bin/env python3
"""Estimates pi by throwing darts, and reports its progress over UDP.

    sluice job run -- python3 pi.py
    echo '{"rounds": 100}' | sluice job run --input - -- python3 pi.py
"""

import json
import random
import socket
import sys

DARTS = 200_000

job = json.loads(sys.argv[-1])
family, kind, _, _, address = socket.getaddrinfo(job["_udphost"], job["_udpport"], type=socket.SOCK_DGRAM)[0]
udp = socket.socket(family, kind)


def report(**fields):
    udp.sendto(json.dumps({"_uuid": job["_uuid"], **fields}).encode(), address)


rounds, hits = job.get("rounds", 50), 0
for done in range(1, rounds + 1):
    hits += sum(random.random() ** 2 + random.random() ** 2 < 1 for _ in range(DARTS))
    estimate = 4 * hits / (done * DARTS)
    report(_progress=done / rounds, _textarea=f"round {done}: π ≈ {estimate:.5f}\n", estimate=estimate)

print(json.dumps({"pi": estimate}))
