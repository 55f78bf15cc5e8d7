from covey.agent.network.mesh import events


def test_lost_announcements_may_have_been_of_any_table(monkeypatch):
    """So the library, which can crash on another table's sets, is not used next."""
    generations = iter([7, 8])
    monkeypatch.setattr(events, "_generation", lambda: next(generations))
    monkeypatch.setattr(events._Subscription, "__init__", lambda *_: None)
    monkeypatch.setattr(events._Subscription, "_read", lambda _: [None])
    heard = events.RulesetEvents(lambda: None, lambda: None)
    assert (heard.take_writes(), heard.others_wrote) == (1, True)
