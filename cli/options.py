"""Flags that several verbs share."""

from typing import Annotated, Literal

from cyclopts import Parameter

Format = Literal["json", "yaml", "wide", "name"]

Namespace = Annotated[str, Parameter(name=["--namespace", "-n"], help="The namespace to use.")]
AllNamespaces = Annotated[
    bool, Parameter(name=["--all-namespaces", "-A"], help="Look in every namespace.")
]
Output = Annotated[Format | None, Parameter(name=["--output", "-o"], help="How to print.")]
Region = Annotated[
    str | None, Parameter(help="Which API of the client file to talk to; by default the first.")
]
Detach = Annotated[bool, Parameter(name=["--detach", "-d"], help="Do not wait for the outcome.")]
Timeout = Annotated[
    str | None, Parameter(help="Stop waiting after this long, such as 90s. The change goes on.")
]
