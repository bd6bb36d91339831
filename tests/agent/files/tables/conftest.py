import pytest

from tests.agent.files.tables.reading import Read


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        path = tmp_path / "pump [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Read(path, **settings)

    return read


@pytest.fixture
def folder(tmp_path):
    def folder(files, **settings):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return Read(tmp_path, **settings)

    return folder
