"""The store and a watch cache, in memory. test_contract.py holds the store to the one on Redis."""

from dataclasses import MISSING, fields
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.bus.errors import ClaimTaken, Conflict, NotLeader, NotOwner
from covey.bus.store.commit import Commit, Position, merge
from covey.controllers.orchestration.restore import end_unplaced
from covey.schemas.objects.claims import claims_moved, claims_of
from covey.schemas.objects.kind_info import API
from covey.schemas.objects.kinds import KINDS, OWNERSHIP, PARTS, assemble

_UNWRITTEN = {
    kind: [None if f.default_factory is MISSING else f.default_factory() for f in fields(kind)]
    for kind in KINDS.values()
}


class Entry(NamedTuple):
    position: Position
    follows: Position
    records: list
    """Kind, key, the object (None once deleted) and its revisions."""
    commit_id: str = ""


class Replica:
    """Some kinds of object as of one position, which may be far behind."""

    def __init__(self, kinds):
        self.kinds = kinds
        self._clear()

    def _clear(self):
        self.view, self.revisions, self.position = View(self.kinds), {}, Position(0, 0)

    def apply(self, entry):
        changes = []
        for kind, key, obj, revisions in entry.records:
            if kind in self.kinds:
                self.revisions[kind, key] = obj and revisions
                changes.append(self.view.put(kind, key, obj))
        self.position = entry.position
        return changes

    def relist(self, store):
        self._clear()
        objects = ((kind, *item) for kind in self.kinds for item in store.view.all(kind).items())
        records = [(kind, key, obj, store.revisions[kind, key]) for kind, key, obj in objects]
        self.apply(Entry(store.position, self.position, records))

    def prepare(self, writer, changes, guards=(), token="", private=None):
        writes = merge(changes, lambda kind, key: self.revisions[kind, key])
        expected = {
            guard: revisions[guard.part_number]
            for guard in guards
            if (revisions := self.revisions.get((guard.kind, guard.key)))
        }
        return Commit(writer, self.position.era, writes, expected, token)


class Store(Replica):
    def __init__(self, clock, observe=lambda writer, changes: None):
        super().__init__(tuple(KINDS.values()))
        self._clock, self._observe = clock, observe
        self.log = []
        self.rewound_era = None
        """The latest era that the store knows may have lost commits."""
        self._claims, self._outcomes, self._leases = {}, {}, {}
        self.restart()

    def restart(self):
        era = max(self.position.era + 1, int(self._clock.now().timestamp() * 1000))
        self._leases.clear()
        self._append(Entry(Position(era, self.position.sequence + 1), self.position, []))

    def fail_over(self, lost):
        """To a replica that lacks the last commits."""
        kept, self.log = self.log[: max(1, len(self.log) - lost)], []
        self._claims, self._outcomes = {}, {}
        self._clear()
        for entry in kept:
            self._append(entry)
        self.restart()
        self.rewound_era = self.position.era

    def restore(self, lost):
        """From a backup that lacks the last commits."""
        self.fail_over(lost)
        ended = [new for _, new in end_unplaced(self.view, self._clock.now()).changes]
        keys = ((type(each), each.metadata.key) for each in ended)
        records = [(*key, new, self.revisions[key]) for key, new in zip(keys, ended, strict=True)]
        self.log[-1].records.extend(records)
        self.apply(self.log[-1])

    def entries_after(self, position):
        """None if that position is not in this history."""
        at = position.sequence
        known = 0 < at <= len(self.log) and self.log[at - 1].position == position
        return self.log[at:] if known else None

    def lease(self, action, name, token, seconds=0):
        holder = self._holder(name)
        if action == "release":
            if holder == token:
                del self._leases[name]
            return True
        if holder != token and (holder or action != "acquire"):
            return False
        self._leases[name] = token, self._clock.time + seconds
        return True

    def _holder(self, name):
        token, expires = self._leases.get(name, (None, 0))
        return token if expires > self._clock.time else None

    def commit(self, commit):
        """The new entry; or only its position, if this commit had already landed."""
        if landed := self._outcomes.get(commit.id):
            return landed
        if commit.writer != API and self._holder(commit.writer) != commit.token:
            raise NotLeader(f"{commit.writer} no longer holds its lease")
        if commit.era != self.position.era:
            raise Conflict("the store has begun a new era")
        for guard, expected in commit.guards.items():
            revisions = self.revisions.get((guard.kind, guard.key))
            if not revisions or revisions[guard.part_number] != expected:
                raise Conflict(f"its {guard.part} has changed", (guard.kind.__name__, guard.key))
        position = Position(commit.era, self.position.sequence + 1)
        records = [self._record(commit.writer, write, position.sequence) for write in commit.writes]
        self._check_claims(commit.writes)
        entry = Entry(position, self.position, records, commit.id)
        self._observe(commit.writer, self._append(entry, commit.writes))
        return entry

    def _record(self, writer, write, revision):
        kind, key, old, new, expected = write
        rule, names, subject = OWNERSHIP[kind], PARTS[kind], (kind.__name__, key)
        stored = self.view.get(kind, key)
        revisions = list(self.revisions.get((kind, key)) or (0,) * len(names))
        if new is None and writer not in rule.delete:
            raise NotOwner(f"{key} is not {writer}'s to delete", subject)
        owners, raced = rule.update if old else rule.create, False
        if old and rule.handover:
            at = names.index(rule.handover[0])
            owners = rule.handover[1] if revisions[at] else owners
            raced = expected[at] != revisions[at]
        parts = []
        for at, (name, unwritten) in enumerate(zip(names, _UNWRITTEN[kind], strict=True)):
            part = getattr(new, name, None)
            written = part is not None and (
                part is not getattr(old, name) if old else part != unwritten
            )
            if written and writer not in owners.get(name, ()):
                raise (Conflict if raced else NotOwner)(f"its {name} is not {writer}'s", subject)
            if (written or at == 0 or new is None) and expected[at] != revisions[at]:
                raise Conflict(f"its {name} has changed", subject)
            if written:
                revisions[at] = revision
            parts.append(part if written else getattr(stored, name, unwritten))
        return kind, key, new and assemble(kind, parts), tuple(revisions)

    def _check_claims(self, writes):
        """As on Redis, a write names the claims that it takes and frees by the writer's view."""
        created = {(w.kind, w.key) for w in writes if w.old is None}
        moves = [(w.kind, w.key, *claims_moved(w.old, w.new)) for w in writes]
        holders = {}
        for _, key, _, freed in moves:
            holders |= {claim: None for claim in freed if self._claims.get(claim) == key}
        for kind, key, taken, _ in moves:
            for claim in taken:
                own = None if (kind, key) in created else key
                if holders.get(claim, self._claims.get(claim)) not in (None, own):
                    raise ClaimTaken(f"it needs {claim}", (kind.__name__, key))
                holders[claim] = key
        self._claims |= holders

    def _append(self, entry, writes=None):
        self.log.append(entry)
        self._outcomes[entry.commit_id] = entry.position
        changes = self.apply(entry)
        if writes is None:  # A replayed entry brings its claims with it.
            for old, _ in changes:
                self._claims |= dict.fromkeys(claims_of(old))
            for _, new in changes:
                self._claims |= dict.fromkeys(claims_of(new), new and new.metadata.key)
        return changes
