from covey.cli.output.events import event_line
from covey.schemas.api.events import Event


def test_an_event_of_a_later_builds_kind_is_shown_without_a_summary():
    event = Event(
        id="1",
        source="/covey/local",
        type="covey.novel.created",
        subject="a",
        sequence="1",
        data={},
    )
    assert event_line(event).split() == ["-", "novel", "created", "a"]
