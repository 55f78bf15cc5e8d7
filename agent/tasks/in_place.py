"""Edits in place: a new version's checks and stop settings, for a task that keeps running.

A task that has been ready keeps its earlier checks until each changed one has passed. If one
fails instead, the whole edit is rejected and the task runs on as it was.
"""

from dataclasses import replace
from itertools import product
from typing import TypeVar

from covey.agent.health.readiness import READY, Readiness, after_probe
from covey.agent.tasks.lifecycle import Observations, with_readiness
from covey.agent.tasks.reports import about
from covey.agent.tasks.task_record import Edit, ProgramName, TaskRecord, check_in, trial_key
from covey.schemas.manifest.models.check import CHECK_KINDS, Check, CheckKind
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.task import Rejection

_P = TypeVar("_P", bound=Program)
_FEWEST_READINESS_MISSES = 3
"""A readiness check may fail now and then, so one miss does not reject it."""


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
    if not all(map(record.has_passed, record.main_and_sidecars)):
        # The task has never been ready, and the edit may be what fixes that.
        return _put_into_effect(record, version, wanted, Readiness())
    for (name, kind), check in changed.items():
        if kind == "check" and check is None and name in seen and seen[name].unhealthy is not None:
            return _reject(record, version, name, "without a check, the image's own one fails")
    # A program with no check was ready as soon as it ran, so it may still need its start period.
    trials = {
        trial_key(name, kind): Readiness(passed=record.check(name, kind) is not None)
        for (name, kind), check in changed.items()
        if check
    }
    return _advance(record, Edit(version=version, template=wanted, trials=trials))


def after_trial_probe(
    record: TaskRecord, name: ProgramName, miss: str | None, age: float, kind: CheckKind = "check"
) -> TaskRecord:
    """Return the record after a result of the program's new check, which is on trial."""
    edit, check = record.edit, record.trial_check(name, kind)
    if edit is None or check is None:
        return record
    trials, key = dict(edit.trials), trial_key(name, kind)
    readiness = after_probe(trials.pop(key), check, miss, age)
    if miss is not None:
        what, fewest = (
            ("check", 1) if kind == "check" else ("readiness check", _FEWEST_READINESS_MISSES)
        )
        reason = f"the new {what} failed: {miss}"
        if readiness.misses >= max(check.failures, fewest):
            return _reject(record, edit.version, name, reason)
        trials[key] = replace(readiness, reason=reason)
    return _advance(record, replace(edit, trials=trials))


def _with_edits(old: TaskTemplate, new: TaskTemplate) -> TaskTemplate:
    sidecars = {
        name: _with_checks(sidecar, new.sidecars.get(name, sidecar))
        for name, sidecar in old.sidecars.items()
    }
    return replace(_with_checks(old, new), stop=new.stop, sidecars=sidecars)


def _with_checks(old: _P, new: Program) -> _P:
    return replace(old, check=new.check, readiness=new.readiness)


def _changed_checks(
    record: TaskRecord, wanted: TaskTemplate
) -> dict[tuple[ProgramName, CheckKind], Check | None]:
    checks = {at: check_in(wanted, *at) for at in product(record.main_and_sidecars, CHECK_KINDS)}
    return {at: check for at, check in checks.items() if check != record.check(*at)}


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
    for name, kind in _changed_checks(record, template):
        if record.launched if name is None else name in record.sidecars:
            record = with_readiness(record, name, readiness, kind)
    return replace(record, config=config, version=version, edit=None)


def _reject(record: TaskRecord, version: int, name: ProgramName, reason: str) -> TaskRecord:
    rejection = Rejection(version=version, reason=about(record, name, reason))
    return replace(record, edit=None, rejected=rejection)
