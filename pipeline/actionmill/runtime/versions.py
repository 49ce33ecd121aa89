"""The versions of the packages that a result depends on."""

import json
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, version

_PACKAGES = (
    *("actionmill", "torch", "torchvision", "timm", "transformers", "av", "numpy", "scipy"),
    *("scikit-learn", "numba", "opencv-contrib-python-headless", "h5py", "snakemake", "dvc"),
)


def package_versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def requirements() -> str:
    """A requirements.txt for these versions. A build's own tag, such as +cpu, is left out."""
    lines = {name: f"{name}=={each.partition('+')[0]}" for name, each in package_versions().items()}
    origin = json.loads(distribution("actionmill").read_text("direct_url.json") or "{}")
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        lines["actionmill"] = f"actionmill @ git+{origin['url']}@{commit}"
    heading = "# The versions that this project was made with: pip install -r requirements.txt"
    return "\n".join([heading, *lines.values(), ""])
