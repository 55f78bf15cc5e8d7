"""Projects with `build` sections, in the form that the loader gives."""

from covey.compose.project import Origin, Project


def project_of(directory, services, secrets=None, **variables):
    return Project(
        name=None,
        directory=directory,
        data={"services": services, "secrets": secrets or {}},
        inactive=(),
        variables=variables,
        locate=lambda path: Origin("compose.yaml", len(path)),
    )
