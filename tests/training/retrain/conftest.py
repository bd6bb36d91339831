import shutil

import pytest

from tests.support import plant
from tests.support.recording import Recording

HISTORY = 800


@pytest.fixture(scope="session")
def fitted_folder(tmp_path_factory):
    """Fitted once, from a file that is then deleted: retraining must not need it."""
    folder = tmp_path_factory.mktemp("fitted")
    history = plant.write_csv(folder / "normal.csv", plant.readings(HISTORY), -HISTORY)
    with Recording(folder / "data", plant.monitor(history=history, options={"steps": 30})) as recording:
        recording.fit()
    history.unlink()
    return recording


@pytest.fixture
def pump(fitted_folder, tmp_path):
    """A simulated pump with a model, whose history ends at second 0."""
    shutil.copytree(fitted_folder.config.data_dir, tmp_path / "data")
    with Recording(tmp_path / "data", fitted_folder.monitor) as recording:
        yield recording
