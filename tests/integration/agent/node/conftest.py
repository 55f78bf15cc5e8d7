from tests.support.cluster.installation import install
