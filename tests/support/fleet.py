"""Simulated pumps, each of which runs at a flow of its own."""

from tests.support import plant

FLOWS = {"u1": 0, "Pump 2.b": 20}
BY_PATH = 'topic = "plant/{asset}/data"\nhistory = "hist/{asset}.csv"'
BY_FIELD = 'topic = "plant/all"\nasset_field = "machine"\nhistory = "all.csv"'
BY_TOPIC = 'topic = "plant/+/data"\nhistory = "all.csv"'


def config(settings):
    return f'[monitors.fleet]\ndetector = "svdd"\nkind = "vectors"\n{settings}\n'


def readings(asset, count=200, seed=0):
    values = plant.readings(count, seed)
    values[:, 0] += FLOWS.get(asset, 40)
    return values


def write(folder, start=0, count=200, assets=FLOWS):
    """Both forms: hist/ASSET.csv, and all.csv with the column "machine"."""
    rows = []
    (folder / "hist").mkdir(parents=True, exist_ok=True)
    for seed, asset in enumerate(assets, start):
        file = plant.write_csv(folder / f"hist/{asset}.csv", readings(asset, count, seed), start)
        header, *lines = file.read_text().splitlines()
        rows += [f"{line},{asset}\n" for line in lines]
    (folder / "all.csv").write_text("".join([f"{header},machine\n", *sorted(rows)]))
