import pytest

from eltkit.readers import content, json, xml
from tests.support.files import read_file


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, data, controlfile=None, **settings):
        path = tmp_path / name
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_file(path, controlfile, **settings)

    return write_and_read


@pytest.fixture
def block(monkeypatch):
    """Sets the size of the blocks that files are read in, so that small files have boundaries everywhere."""

    def set_size(size):
        monkeypatch.setattr(content, "BLOCK", size)
        monkeypatch.setattr(json, "_RUN", size)
        monkeypatch.setattr(xml, "_PIECE", size)

    return set_size
