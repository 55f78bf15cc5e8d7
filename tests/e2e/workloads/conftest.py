from tests.support.paths import short_path
