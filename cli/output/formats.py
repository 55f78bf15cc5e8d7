"""JSON and YAML output."""

import io
import json
import re
from typing import Any

# What no YAML reader, of version 1.1 or 1.2, takes for anything but a string.
_PLAIN = re.compile(
    r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z/][\w./-]*"
    r"|(\d+(ms|[dhms]))+|\d+[KMGT]i?",
    re.ASCII,
)


def as_document(data: object, output: str) -> str:
    return as_json(data) if output == "json" else as_yaml(data)


def as_json(data: object) -> str:
    return json.dumps(data, indent=2)


def as_yaml(data: object) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class Representer(SafeRepresenter):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def represent_text(representer: Any, text: str) -> Any:
        style = None if _PLAIN.fullmatch(text) else '"'
        return representer.represent_scalar("tag:yaml.org,2002:str", text, style)

    writer: Any = YAML(typ="safe", pure=True)
    writer.default_flow_style = False
    writer.allow_unicode = False
    writer.Representer = Representer
    writer.representer.add_representer(str, represent_text)
    writer.representer.sort_base_mapping_type_on_output = False
    writer.width = 2**30
    writer.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    writer.dump(data, text)
    return text.getvalue().removesuffix("\n")
