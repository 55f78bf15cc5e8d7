from tests.support.api.events import gather
