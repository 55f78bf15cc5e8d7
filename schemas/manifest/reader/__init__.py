"""From what users write to checked manifests, or to every problem with it at once."""

from covey.schemas.manifest.limits import MAX_FILE_BYTES, MAX_REPLICAS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import check_manifests, decode_json, read_manifests

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_REPLICAS",
    "InvalidManifest",
    "Problem",
    "check_manifests",
    "decode_json",
    "read_manifests",
]
