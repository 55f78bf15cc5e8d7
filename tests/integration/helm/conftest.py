from tests.support.helm.fixtures import kubernetes, new_release, release

__all__ = ["kubernetes", "new_release", "release"]
