"""Ready targets for public libraries: ``audioref check peers:NAME`` checks the module NAME of this package."""

_DISTRIBUTIONS = {"faiss": "faiss-cpu"}


def install_command(module: str) -> str:
    return f"pip install {_DISTRIBUTIONS.get(module, module.replace('_', '-'))}"
