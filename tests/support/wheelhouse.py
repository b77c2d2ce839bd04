"""Wheels made again from installed packages, so that a test can run pip with no index."""

import zipfile
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def _needed(requirements):
    found, waiting = {}, [Requirement(each) for each in requirements]
    while waiting:
        wanted = waiting.pop()
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) not in found:
                found[key] = metadata.distribution(wanted.name)
                listed = map(Requirement, found[key].requires or ())
                waiting += [each for each in listed if not each.marker or each.marker.evaluate({"extra": extra})]
    return {name: package for (name, _), package in found.items()}


def offline_pip(folder, requirements):
    """The environment variables under which pip finds these requirements, and nothing else."""
    for name, package in _needed(requirements).items():
        tags = [line.removeprefix("Tag: ") for line in package.read_text("WHEEL").splitlines() if "Tag: " in line]
        with zipfile.ZipFile(folder / f"{name.replace('-', '_')}-{package.version}-{tags[-1]}.whl", "w") as wheel:
            for file in package.files:
                if ".." not in file.parts and file.suffix != ".pyc":
                    wheel.write(file.locate(), file.as_posix())
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
