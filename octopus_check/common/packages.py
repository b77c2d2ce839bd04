"""Names a dependency that the light install of requirements/gate.txt leaves out."""

# By the name that is imported.
HEAVY = {
    *("accelerate", "gguf", "jinja2", "matplotlib", "peft", "pooch", "psutil", "pyarrow", "sae_lens", "safetensors"),
    *("spacy", "tokenizers", "torch", "transformer_lens", "transformers"),
}


def missing_package(error: BaseException) -> str | None:
    """What to tell the user, if the error is that one of those is not installed."""
    module = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else None
    if module not in HEAVY:
        return None
    return (
        f"this needs the package {module}, which is not installed. The light install only judges locks "
        "(`--evidence lock`, or `--claims-evidence=lock` to pytest). For anything else, install octopus-check "
        "with its dependencies, that is, without `--no-deps`"
    )
