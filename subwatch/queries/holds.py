"""Keep conversations open for as long as a question is about them."""

from collections.abc import Iterator

from subwatch.loop.folder import Folder
from subwatch.loop.follower import Follower
from subwatch.loop.loop import Loop


class Holds:
    """The conversations that one question holds. The loop reads each of them, and closes none until it is released."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._followers: dict[Follower, None] = {}

    def __iter__(self) -> Iterator[Follower]:
        return iter(self._followers)

    def add(self, folder: Folder, session_id: str) -> Follower:
        follower = folder.follower(session_id)
        if follower not in self._followers:
            self._followers[follower] = None
            follower.holds += 1
            if follower.reading is None:  # Only this once. If reading it fails, the tick tries again.
                self._loop.queue.request(follower)
        return follower

    def add_wherever_found(self, session_id: str) -> bool:
        """Hold it in each folder that has it. Returns whether any does."""
        folders = [folder for folder in self._loop.folders if _has(folder, session_id)]
        for folder in folders:
            self.add(folder, session_id)
        return bool(folders)

    def release(self, follower: Follower) -> None:
        del self._followers[follower]
        follower.holds -= 1

    def release_all(self) -> None:
        for follower in list(self._followers):
            self.release(follower)


def _has(folder: Folder, session_id: str) -> bool:
    return session_id in folder.followers or bool(folder.witnesses.of(session_id)) or folder.source.has(session_id)
