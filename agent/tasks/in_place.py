"""Edits in place: a new version's checks and stop settings, for a task that keeps running.

A task that has been ready keeps its earlier checks until each changed one has passed. If one
fails instead, the whole edit is rejected and the task runs on as it was.
"""

from dataclasses import replace

from covey.agent.health.readiness import READY, Readiness, after_probe
from covey.agent.tasks.lifecycle import Edit, Observations, ProgramName, TaskRecord, with_readiness
from covey.agent.tasks.reports import about
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.task import Rejection


def edited(
    record: TaskRecord, version: int, template: TaskTemplate, seen: Observations
) -> TaskRecord:
    """Return the record after an assignment. Only a task's checks and `stop` can change."""
    config, edit, rejected = record.config, record.edit, record.rejected
    if config is None or record.final or record.stop_reason:
        return record
    if version in (edit and edit.version, rejected and rejected.version):
        return record
    wanted = _with_edits(config.template, template)
    if (version, wanted, edit, rejected) == (record.version, config.template, None, None):
        return record
    record = replace(record, edit=None, rejected=None)
    changed = _changed_checks(record, wanted)
    if not all(record.readiness_of(name).passed for name in record.main_and_sidecars):
        # The task has never been ready, and the edit may be what fixes that.
        return _put_into_effect(record, version, wanted, Readiness())
    for name, check in changed.items():
        if check is None and name in seen and seen[name].unhealthy is not None:
            return _reject(record, version, name, "without a check, the image's own one fails")
    # A program with no check was ready as soon as it ran, so it may still need its start period.
    trials = {
        name or "": Readiness(passed=record.check(name) is not None)
        for name, check in changed.items()
        if check
    }
    return _advance(record, Edit(version=version, template=wanted, trials=trials))


def after_trial_probe(
    record: TaskRecord, name: ProgramName, miss: str | None, age: float
) -> TaskRecord:
    """Return the record after a result of the program's new check, which is on trial."""
    edit, check = record.edit, record.trial_check(name)
    if edit is None or check is None:
        return record
    trials = dict(edit.trials)
    readiness = after_probe(trials.pop(name or ""), check, miss, age)
    if miss is not None:
        reason = f"the new check failed: {miss}"
        if readiness.misses >= check.failures:
            return _reject(record, edit.version, name, reason)
        trials[name or ""] = replace(readiness, reason=reason)
    return _advance(record, replace(edit, trials=trials))


def _with_edits(old: TaskTemplate, new: TaskTemplate) -> TaskTemplate:
    sidecars = {
        name: replace(sidecar, check=new.sidecars.get(name, sidecar).check)
        for name, sidecar in old.sidecars.items()
    }
    return replace(old, check=new.check, stop=new.stop, sidecars=sidecars)


def _changed_checks(record: TaskRecord, wanted: TaskTemplate) -> dict[ProgramName, Check | None]:
    programs = wanted.programs.items()
    return {name: each.check for name, each in programs if each.check != record.check(name)}


def _advance(record: TaskRecord, edit: Edit) -> TaskRecord:
    if edit.trials:
        return replace(record, edit=edit)
    return _put_into_effect(record, edit.version, edit.template, READY)


def _put_into_effect(
    record: TaskRecord, version: int, template: TaskTemplate, readiness: Readiness
) -> TaskRecord:
    """Apply an edit. Running programs whose checks change get `readiness`."""
    assert record.config
    assignment = replace(record.config.assignment, version=version)
    config = replace(record.config, assignment=assignment, template=template)
    for name in _changed_checks(record, template):
        if record.launched if name is None else name in record.sidecars:
            record = with_readiness(record, name, readiness)
    return replace(record, config=config, version=version, edit=None)


def _reject(record: TaskRecord, version: int, name: ProgramName, reason: str) -> TaskRecord:
    rejection = Rejection(version=version, reason=about(record, name, reason))
    return replace(record, edit=None, rejected=rejection)
