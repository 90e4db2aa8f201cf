"""A run's artifacts. Nothing is overwritten: each write is a new version."""

from collections.abc import Collection, Iterable

from batonpass.types.artifacts import Artifact
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.files import Attachment

PREVIEW_CHARS = 8_000
PREVIEWS = 20
KEPT_BYTES = 48 * 2**20
"""Up to here, what was cut is kept whole. Any more, and the checkpoint could outgrow a payload."""


class ArtifactRules:
    def __init__(self, state: Checkpoint) -> None:
        self.state = state
        self.latest = {artifact.name: artifact for artifact in state.artifacts}
        self.has_files = any(artifact.is_file for artifact in state.artifacts)
        self._bytes = self._measured = 0

    def _append(self, artifact: Artifact, at_least: int) -> Artifact:
        last = self.latest.get(artifact.name)
        version = max(at_least, last.version + 1 if last else 1)
        self.latest[artifact.name] = artifact = artifact.model_copy(update={"version": version})
        self.state.artifacts.append(artifact)
        self.has_files |= artifact.is_file
        return artifact

    def receive(self, artifact: Artifact) -> Artifact:
        """Take one that came with the input, and so need not go back."""
        last = self.latest.get(artifact.name)
        if last and (last.type, last.content) == (artifact.type, artifact.content):
            return last
        return self._append(artifact, artifact.version)

    def receive_files(self, files: Iterable[Attachment]) -> None:
        """Take those that came with a message, so that tools and other agents can have them."""
        for file in files:
            self.receive(Artifact.of_file(file))

    def receive_earlier_files(self, files: Iterable[Attachment]) -> None:
        """Take those of the conversation's earlier runs, unless this run has their names."""
        self.receive_files([file for file in files if file.name not in self.latest])

    def add(self, artifact: Artifact) -> Artifact:
        """Take one that was made here or by a child."""
        self.state.unreturned.append(len(self.state.artifacts))
        if artifact.made_by is None:
            task_id = self.state.place.task_id if self.state.place else None
            artifact = artifact.model_copy(update={"made_by": self.state.agent, "task_id": task_id})
        return self._append(artifact, 1)

    def pick(self, wanted: Collection[tuple[str, int]]) -> list[Artifact]:
        """These names and versions, oldest first."""
        if not wanted:
            return []
        return [each for each in self.state.artifacts if (each.name, each.version) in wanted]

    def missing(self, names: Iterable[str]) -> str | None:
        """The error for a model that names an artifact which does not exist."""
        if unknown := [name for name in names if name not in self.latest]:
            known = ", ".join(list(self.latest)[-50:]) or "none"
            return f"There is no artifact named {', '.join(unknown)}. The artifacts are: {known}."
        return None

    def hand_over(self, names: list[str] | None) -> list[Artifact]:
        """What goes back to the parent: all that was made, or only what is named."""
        made = {index: self.state.artifacts[index] for index in self.state.unreturned}
        going = {index: a for index, a in made.items() if names is None or a.name in names}
        self.state.unreturned = [index for index in made if index not in going]
        return list(going.values())

    def cap(self, text: str, limit: int, name: str) -> str:
        """As much as a model is shown. The whole is kept as an artifact."""
        if len(text) <= limit:
            return text
        whole = Artifact(name=name, content=text)
        if self._size() + len(whole.encode()) <= KEPT_BYTES:
            rest = f"The whole is the artifact {self.add(whole).name}."
        else:
            rest = "The run's artifacts are too large already to keep the rest."
        return f"{text[:limit]}\n\n[Cut after {limit:,} of {len(text):,} characters. {rest}]"

    def _size(self) -> int:
        self._bytes += sum(len(each.encode()) for each in self.state.artifacts[self._measured :])
        self._measured = len(self.state.artifacts)
        return self._bytes


def present(text: str, artifacts: list[Artifact]) -> str:
    """A task's input, followed by the artifacts that came with it. Files are attached instead."""
    parts = [text]
    for index, artifact in enumerate(each for each in artifacts if not each.is_file):
        content = artifact.text if index < PREVIEWS else ""
        if len(content) > PREVIEW_CHARS:
            content = f"{content[:PREVIEW_CHARS]}\n[Cut: it has {len(content):,} characters.]"
        parts.append(f"Artifact {artifact.label}:\n{content}".removesuffix(":\n"))
    return "\n\n".join(filter(None, parts))


def files_among(artifacts: Iterable[Artifact]) -> list[Attachment]:
    return [file for artifact in artifacts if (file := artifact.file)]
