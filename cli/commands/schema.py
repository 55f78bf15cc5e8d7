"""`covey schema`."""

import json

from covey.schemas.manifest.json_schema import manifest_schema


def schema() -> None:
    """Print the manifest's JSON Schema, for editors.

    Save it, and start a manifest with `# yaml-language-server: $schema=PATH`.
    """
    print(json.dumps(manifest_schema(), indent=2))
