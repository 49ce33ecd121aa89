"""Finds an encoder's files: in a local folder, in the Hugging Face cache, or on the hub."""

import re
from contextlib import suppress
from pathlib import Path

from actionmill.errors import InputError, first_line
from actionmill.storage.files import digest, remembered_digests

CONFIG, TENSORS = "config.json", "model.safetensors"
_OLDER_TENSORS = "pytorch_model.bin"
_PREPROCESSORS = ("video_preprocessor_config.json", "preprocessor_config.json")
_DAY_SECONDS = 86_400
_COMMIT = re.compile(r"[0-9a-f]{40}")


def is_folder(weights: str) -> bool:
    return Path(weights).is_dir() or weights.startswith((".", "/"))


def resolve_revision(weights: str, revision: str | None) -> str:
    """The commit of a repository, or the digest of a folder's files."""
    if not is_folder(weights):
        if revision and _COMMIT.fullmatch(revision):
            return revision
        return _fetch(weights, revision, CONFIG).parent.name
    with remembered_digests(_memo()) as digests:
        files = sorted(fetch_weights(weights, None).glob("[!.]*.*"))
        return digest([digests.of(str(file))[1] for file in files if file.is_file()])


def weights_digest(weights: str, revision: str | None) -> str | None:
    """The SHA-256 of the file of tensors; None if it is not on this machine."""
    from huggingface_hub import try_to_load_from_cache

    for name in TENSORS, _OLDER_TENSORS:
        file = (
            Path(weights, name)
            if is_folder(weights)
            else try_to_load_from_cache(weights, name, revision=revision)
        )
        if isinstance(file, str | Path) and Path(file).is_file():
            with remembered_digests(_memo()) as digests:
                return digests.of(str(file))[1]
    return None


def _memo() -> Path | None:
    return Path(".work/digests/weights.json") if Path(".work").is_dir() else None


def fetch_weights(weights: str, revision: str | None) -> Path:
    """The folder with the model's files. What is cached is used without asking the network."""
    _fetch(weights, revision, TENSORS, _OLDER_TENSORS)
    return _fetch(weights, revision, CONFIG).parent


def fetch_preprocessing(weights: str, revision: str | None) -> Path:
    """The JSON file with the mean and standard deviation of a `transformers` model's pixels."""
    return _fetch(weights, revision, *_PREPROCESSORS)


def limit_hub_timeout() -> None:
    """An HF_HUB_ETAG_TIMEOUT of weeks, set to mean none, overflows in the hub's HTTP client."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY_SECONDS)


def _fetch(weights: str, revision: str | None, *names: str) -> Path:
    """The first of several alternative files that the model has."""
    if is_folder(weights):
        for file in filter(Path.is_file, (Path(weights, name) for name in names)):
            return file
        raise InputError(f"There is no {Path(weights, names[0])}. Correct the encoder's `weights`.")
    from huggingface_hub import hf_hub_download

    for name in names:
        with suppress(OSError, ValueError):
            return Path(hf_hub_download(weights, name, revision=revision, local_files_only=True))
    errors = []
    limit_hub_timeout()
    for name in names:
        try:
            return Path(hf_hub_download(weights, name, revision=revision))
        except Exception as error:  # the hub's client and its HTTP library each have their own
            errors.append(error)
    command = f"hf download {weights}" + (f" --revision {revision}" if revision else "")
    raise InputError(
        f"The weights of {weights} are not cached, and {names[0]} could not be downloaded "
        f"({first_line(errors[0])}). Check the name. Without a network, run `{command}` on a "
        "machine that has one, and copy its ~/.cache/huggingface here. Or give a folder with the "
        "model's files as the encoder's `weights` in params.yaml."
    )
