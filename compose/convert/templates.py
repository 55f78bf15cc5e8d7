"""Swarm's templates, such as `{{.Node.Hostname}}`, as Covey's."""

import re

from covey.compose.convert.context import Context, Workload
from covey.compose.convert.setting import Setting
from covey.schemas.errors import one_of, quoted
from covey.schemas.manifest.templates import with_each_template_as

_ACTION = re.compile(r"\{\{-?([^{}]*?)-?\}\}")
_ON_TASK = re.compile(r"(?<![\w)])\.(?:Service|Node|Task)\b")
_LABEL = re.compile(r'index \.Service\.Labels "([^"]*)"')
_EQUIVALENTS = {
    ".Service.ID": "{{.Service.Namespace}}-{{.Service.Name}}",
    ".Service.Name": "{{.Service.Name}}",
    ".Node.ID": "{{.Node.Name}}",
    ".Node.Hostname": "{{.Node.Name}}",
    ".Node.Platform.OS": "linux",
    ".Task.ID": "{{.Task.Name}}",
    ".Task.Name": "{{.Task.Name}}",
    ".Task.Slot": "{{.Task.Slot}}",
}
_COVEYS_OWN = (".Service.Namespace", ".Task.Epoch", ".Node.Name", ".Node.Address")


def has_template(text: str) -> bool:
    return any(_ON_TASK.search(action) for action in _ACTION.findall(text))


def translated(context: Context, workload: Workload, setting: Setting) -> Setting:
    """A variable or a host name. Braces that are not about the task are the program's own."""
    deploy = workload.service["deploy"]

    def equivalent(found: re.Match[str]) -> str:
        action = " ".join(found[1].split())
        if action == ".Task.Slot" and deploy["mode"].text.startswith("global"):
            action = ".Node.ID"  # A global task has no slot, and Swarm gives its node instead.
        if label := _LABEL.fullmatch(action):
            is_stack = label[1] == "com.docker.stack.namespace"
            return context.choices.stack if is_stack else deploy["labels"][label[1]].text
        if action in _EQUIVALENTS:
            return _EQUIVALENTS[action]
        if action in _COVEYS_OWN or not _ON_TASK.search(action):
            return found[0]
        known = one_of(f"{{{{{each}}}}}" for each in _EQUIVALENTS)
        context.findings.refuse(setting, f"Covey has no template {quoted(found[0])}; use {known}")
        return "x"

    return setting.holding(_ACTION.sub(equivalent, setting.text)) if setting.given else setting


def verbatim(context: Context, command: Setting) -> Setting:
    """Docker fills in no template in a command, and Covey has no way to leave one alone."""
    if any(with_each_template_as(word, "") != word for word in command.texts()):
        context.findings.refuse(
            command,
            "has a template that Docker leaves as text, and Covey would fill in; to have it filled "
            "in, put it in a variable, or to keep it as text, write it as in {{(.Task.Name)}}",
        )
    return command
