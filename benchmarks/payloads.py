"""Each payload format through the running agent, from the socket to stored verdicts. Simulated readings."""

import sys
from statistics import median

import msgspec
import numpy as np

from benchmarks import formats, running
from benchmarks.report import table

RUNS = 3
"""Each takes only seconds, which a neighbour on a virtual machine can slow by half."""
USUAL_BATCH = 250
USUAL_BURST = 4096


def rows_a_second(make, count, each=1):
    messages = formats.messages(make, count, each)
    return median(running.of_agent([messages[-1][0]], messages, count).rate for _ in range(RUNS))


def samples_a_second(samples, length):
    rng = np.random.default_rng(0)
    bursts = [
        msgspec.json.encode({"sampleRate": 6400, "value": rng.normal(size=length).round(4).tolist()})
        for _ in range(200 + samples // length)
    ]
    settings = 'detector = "dshdd"\nkind = "waveform"\nhistory = "normal.jsonl"'
    with running.plant([formats.TOPIC], settings) as (site, broker):
        (site.folder / "normal.jsonl").write_bytes(b"\n".join(bursts[:200]))
        site.run("offnominal-train", "fit")
        messages = [(formats.TOPIC, burst) for burst in bursts[200:]]
        return length * running.on_site(site, broker, messages, len(messages)).rate


def main():
    scale = 10 if "--quick" in sys.argv else 1
    river = running.of_peer("river", 100_000 // scale).rate
    rates = {name: rows_a_second(make, 200_000 // scale) for name, make in formats.SINGLE.items()}
    header = ["Payload", "Messages a CPU-second", "× River on flat JSON"]
    table("A row a message", header, [[name, rate, rate / river] for name, rate in rates.items()])

    sizes = (USUAL_BATCH, 10 * USUAL_BATCH)
    rows = [
        [name, *(8 * rows_a_second(make, 400_000 // scale, each) / 1e6 for each in sizes)]
        for name, make in formats.BATCHED.items()
    ]
    bursts = (samples_a_second(20_000_000 // scale, each) / 1e6 for each in (USUAL_BURST, 10 * USUAL_BURST))
    header = ["Payload", f"{sizes[0]} rows, or {USUAL_BURST:,} samples, a message", "Ten times as many"]
    table("Million values a CPU-second (bar 1, goal 5)", header, [*rows, ["Waveform", *bursts]])


if __name__ == "__main__":
    main()
