"""Ready targets for public libraries: ``audioref check peers:NAME`` checks the module NAME of this package."""

import pkgutil
from pathlib import Path

from audioref_conformance.engine.errors import UsageError, suggestion
from audioref_conformance.engine.targets import Target, check_exists

__all__ = ["find_target", "peer_names"]

# Where pip's name for a library isn't its module's.
_DISTRIBUTIONS = {
    "faiss": "faiss-cpu",
    "whisper": "openai-whisper",
}


def peer_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def find_target(name: str) -> Target:
    """The target that a user means by ``name``, be it a peer or any other. Raises ``UsageError`` if there is none."""
    scheme, _, peer = name.partition(":")
    if scheme != "peers" or Path(name).is_file():
        check_exists(Target(name))
        return Target(name)
    module, names = peer.replace("-", "_"), peer_names()
    if module not in names:
        raise UsageError(f"there is no peer {peer!r}.{suggestion(peer, names)} Peers: {', '.join(names)}")
    return Target(name, module=f"{__name__}.{module}", distributions=tuple(_DISTRIBUTIONS.items()))
