"""Edits in place: a new version's checks and stop settings, for a task that keeps running.

A task that has been ready keeps its earlier checks until each changed one has passed. If one
fails instead, the whole edit is rejected and the task runs on as it was.
"""

from dataclasses import replace

from covey.agent.health.readiness import READY, Readiness, after_probe
from covey.agent.tasks.lifecycle import Edit, Part, Record, Seen, with_readiness
from covey.agent.tasks.reports import about
from covey.schemas.manifest.models import Check, TaskTemplate
from covey.schemas.objects.task import Rejection


def edited(record: Record, version: int, template: TaskTemplate, seen: Seen) -> Record:
    """The record after an assignment. All but checks and `stop` stays as the task was started."""
    plan, edit, rejected = record.plan, record.edit, record.rejected
    if plan is None or record.final or record.halt:
        return record
    if version in (edit and edit.version, rejected and rejected.version):
        return record
    wanted = _with_edits(plan.template, template)
    if (version, wanted, edit, rejected) == (record.version, plan.template, None, None):
        return record
    record = replace(record, edit=None, rejected=None)
    changed = _changed_checks(record, wanted)
    if not all(record.progress(part).readiness.passed for part in record.parts):
        # It has never been ready, and the edit may be what mends that.
        return _put_into_effect(record, version, wanted, Readiness())
    for part, check in changed.items():
        if check is None and part in seen and seen[part].unhealthy is not None:
            return _reject(record, version, part, "without a check, the image's own one fails")
    # One that had no check was ready as soon as it ran, so it may still need its start period.
    trials = {
        part or "": Readiness(passed=record.check(part) is not None)
        for part, check in changed.items()
        if check
    }
    return _advance(record, Edit(version=version, template=wanted, trials=trials))


def tried(record: Record, part: Part, miss: str | None, age: float) -> Record:
    """The record after a result of that program's check on trial."""
    edit, check = record.edit, record.trial_check(part)
    if edit is None or check is None:
        return record
    trials = dict(edit.trials)
    readiness = after_probe(trials.pop(part or ""), check, miss, age)
    if miss is not None:
        reason = f"the new check failed: {miss}"
        if readiness.misses >= check.failures:
            return _reject(record, edit.version, part, reason)
        trials[part or ""] = replace(readiness, reason=reason)
    return _advance(record, replace(edit, trials=trials))


def _with_edits(old: TaskTemplate, new: TaskTemplate) -> TaskTemplate:
    sidecars = {
        name: replace(sidecar, check=new.sidecars.get(name, sidecar).check)
        for name, sidecar in old.sidecars.items()
    }
    return replace(old, check=new.check, stop=new.stop, sidecars=sidecars)


def _changed_checks(record: Record, wanted: TaskTemplate) -> dict[Part, Check | None]:
    programs = wanted.programs.items()
    return {part: each.check for part, each in programs if each.check != record.check(part)}


def _advance(record: Record, edit: Edit) -> Record:
    if edit.trials:
        return replace(record, edit=edit)
    return _put_into_effect(record, edit.version, edit.template, READY)


def _put_into_effect(
    record: Record, version: int, template: TaskTemplate, readiness: Readiness
) -> Record:
    """`readiness` is that of the running programs whose checks change."""
    assert record.plan
    assignment = replace(record.plan.assignment, version=version)
    plan = replace(record.plan, assignment=assignment, template=template)
    for part in _changed_checks(record, template):
        if record.launched if part is None else part in record.sidecars:
            record = with_readiness(record, part, readiness)
    return replace(record, plan=plan, version=version, edit=None)


def _reject(record: Record, version: int, part: Part, reason: str) -> Record:
    rejection = Rejection(version=version, reason=about(part, reason))
    return replace(record, edit=None, rejected=rejection)
