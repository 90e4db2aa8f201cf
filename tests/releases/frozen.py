"""The files that a released version wrote. They may be added to, but never changed or removed."""

import hashlib
from pathlib import Path

from tests.releases.code import RELEASES

TESTS = Path(__file__).parents[1]


def checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Frozen:
    """The list is in the format of `sha256sum`, with paths that start at `folder`."""

    def __init__(self, folder=TESTS):
        self.folder, self.list = folder, folder / "releases" / "SHA256SUMS"

    def listed(self):
        lines = (line.split() for line in self.list.read_text().splitlines())
        return {self.folder / name: digest for digest, name in lines}

    def found(self):
        files = (file for version in RELEASES for file in self.folder.glob(f"*/{version}/*"))
        return {file: checksum(file) for file in files}

    def require_new(self, path):
        if path.exists() or path in self.listed():
            raise SystemExit(f"{path} belongs to a release, so it stays. Choose another name.")

    def add(self, path, data):
        self.require_new(path)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        with self.list.open("a") as file:
            file.write(f"{checksum(path)}  {path.relative_to(self.folder)}\n")
