from tests.support.helm.kubernetes import kubernetes, new_release, release
