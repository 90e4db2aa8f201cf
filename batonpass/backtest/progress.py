"""The file from which an interrupted backtest goes on: a line for each run that is finished."""

import base64
from pathlib import Path

from batonpass.backtest.results import RunReport
from batonpass.store import Keys
from batonpass.store.envelope import Envelope
from batonpass.types.errors import Refused

HEADING = b"batonpass-backtest "


class ProgressFile:
    """Its lines are encrypted if there are keys. Without a path, nothing is kept."""

    def __init__(self, path: Path | None, settings: str, keys: Keys | None) -> None:
        self._path, self._envelope = path, Envelope(keys)
        self._heading = HEADING + settings.encode()

    def open(self) -> dict[str, RunReport]:
        """The runs that are finished already, by their sources."""
        if not (path := self._path):
            return {}
        try:
            path.touch(mode=0o600)
            heading, *lines = path.read_bytes().split(b"\n")
            if not (heading or lines):
                heading = self._heading
                path.write_bytes(heading)
        except OSError as error:
            raise Refused(f"{path} cannot be written: {error.strerror}.") from None
        if not heading.startswith(HEADING):
            raise Refused(f"{path} is not the progress of a backtest. Choose another file.")
        if heading != self._heading:
            raise Refused(
                f"The backtest in {path} had other agents or options, so it cannot be resumed. "
                "Start it afresh."
            )
        # A line without its full stop was cut off when the process was killed.
        whole = (base64.b64decode(line[:-1]) for line in lines if line.endswith(b"."))
        runs = (RunReport.model_validate_json(self._envelope.decode(each)) for each in whole)
        return {run.source: run for run in runs}

    def add(self, run: RunReport) -> None:
        if self._path:
            with self._path.open("ab") as file:
                file.write(b"\n" + base64.b64encode(self._envelope.encode(run.encode())) + b".")

    def delete(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
