"""The files on this machine that paths from an annotator's machine stand for."""

import os
from pathlib import PureWindowsPath


def find_moved(root: str, paths: list[str], names: list[str], source: str) -> list[str]:
    """Each path's longest tail that is a file under ``root``, or else its last part.

    Args:
        root: The folder to look in.
        paths: With "/" between their parts, or blank.
        names: For each path the file's present name, or blank. It may differ, as after converting the recordings.
        source: What to call the table in messages.
    """
    rows = list(zip(paths, names, strict=True))
    found = {(path, name): _longest_tail(root, path, name) for path, name in dict.fromkeys(rows)}
    owners: dict[str, str] = {}
    for (path, _), tail in found.items():
        if path and os.path.isfile(os.path.join(root, tail)):
            owner = owners.setdefault(tail, path)
            if PureWindowsPath(owner) != PureWindowsPath(path):  # Windows takes "D:" and "d:" for the same
                raise ValueError(
                    f"{source}: {owner!r} and {path!r} would both be read from {tail!r} in {root}; "
                    "choose an audio_root that holds both of their folders, or correct the paths"
                )
    return [found[row] for row in rows]


def _longest_tail(root: str, path: str, name: str) -> str:
    is_here = os.path.isabs(path) and os.path.isfile(path)
    if is_here and not name:
        return path
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    tails = ["/".join([*parts[start:-1], name or parts[-1]]) for start in range(len(parts))] or [name]
    last_resort = path if is_here else tails[-1]
    return next((tail for tail in tails if os.path.isfile(os.path.join(root, tail))), last_resort)
