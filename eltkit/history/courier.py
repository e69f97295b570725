"""Sending what waits in the outbox. It needs no engine, so a slow receiver holds up no load."""

import time
from collections import defaultdict, deque
from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

from eltkit.errors import EltkitError, plural
from eltkit.history.channels import LetterRefusedError, labelled, open_channel
from eltkit.history.outbox import Outbox, Posted
from eltkit.history.store import Store, journal_path
from eltkit.project.project import Project

_PAUSES = (0.2, 0.8)


def deliver(project: Project, engine: Path, *, eager: bool) -> list[str]:
    """Returns a warning for each receiver that is still owed letters.

    If `eager`, every letter is tried now, and a few times. Otherwise those that failed wait out their pause.
    """
    lock = FileLock(engine.with_name(f"{engine.stem}.outbox.lock"), timeout=30 if eager else 0)
    try:
        with lock, closing(Store(journal_path(engine))) as store:
            outbox, waiting = Outbox(store), defaultdict[str, deque[Posted]](deque)
            for posted in outbox.unsent() if eager else outbox.unsent(time.time()):
                waiting[posted.address].append(posted)
            pauses = _PAUSES if eager else ()
            return [problem for letters in waiting.values() for problem in _serve(project, outbox, letters, pauses)]
    except Timeout:
        return []


def _serve(project: Project, outbox: Outbox, letters: deque[Posted], pauses: tuple[float, ...]) -> list[str]:
    address, is_reply = letters[0].address, outbox.letter(letters[0]).is_reply
    left, problem = 0, ""
    for pause in (*pauses, None):
        try:
            with open_channel(address, is_reply, project.profile, project.root) as send:
                while letters:
                    try:
                        send(outbox.letter(letters[0]))
                        outbox.mark_sent(letters[0])
                    except LetterRefusedError as error:
                        left, problem = left + 1, str(error)
                        outbox.put_off([letters[0]], problem)
                    letters.popleft()
        except EltkitError as error:
            problem = str(error)
        if not letters:
            break
        time.sleep(pause) if pause else outbox.put_off(letters, problem)
    count = plural(left + len(letters), "answer" if is_reply else "alert")
    warning = f"{count} for {labelled(address)} not sent: {problem.rstrip('.')}. eltkit will try again."
    return [warning] if left or letters else []
