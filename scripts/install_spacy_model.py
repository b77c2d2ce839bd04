"""Install spaCy's en_core_web_sm, which is not on PyPI, from conda-forge into the running Python's environment."""

import asyncio
import shutil
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

from rattler import Client, Gateway
from rattler.package_streaming import download_and_extract

from octopus_check.metrics.text.lemmas import PIPELINE, VERSION


async def unpack(prefix: Path) -> None:
    [records] = await Gateway().query(
        ["conda-forge"], ["noarch"], [f"spacy-model-{PIPELINE} =={VERSION}"], recursive=False
    )
    await download_and_extract(Client(), records[-1].url, prefix, records[-1].sha256)


def main() -> None:
    if any(found.version == VERSION for found in metadata.distributions(name=PIPELINE)):
        return
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(unpack(Path(folder)))
        for part in Path(folder).glob(f"site-packages/{PIPELINE}*"):
            shutil.copytree(part, Path(sysconfig.get_path("purelib")) / part.name, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
