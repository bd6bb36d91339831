"""A publisher that is cheap enough not to be the bottleneck, and a meter for a tree of processes."""

import socket
import threading
import time

import psutil

from tests.support.services import publish_packet

_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
_WINDOW = 500


def send(port, messages, rate=None):
    """Publishes (topic, payload) pairs, flat out or at a rate. Returns the time at which each went."""
    packets = [publish_packet(*message, number % 65_535 + 1) for number, message in enumerate(messages)]
    group = _WINDOW if rate is None else max(rate // 1000, 1)
    sent_at = []
    with socket.create_connection(("127.0.0.1", port)) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.sendall(_CONNECT)
        # CONNACK and each PUBACK are four bytes.
        answers = threading.Thread(target=line.makefile("rb").read, args=(4 + 4 * len(packets),))
        answers.start()
        began = time.perf_counter()
        for start in range(0, len(packets), group):
            if rate:
                time.sleep(max(began + start / rate - time.perf_counter(), 0))
            sent_at += [time.perf_counter()] * len(packets[start : start + group])
            line.sendall(b"".join(packets[start : start + group]))
        answers.join()
    return sent_at


def family(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(pid):
    return sum(sum(process.cpu_times()[:2]) for process in family(pid))


def resident_mib(pid):
    return sum(process.memory_info().rss for process in family(pid)) / 2**20
