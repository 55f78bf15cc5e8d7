"""`covey apply`."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from covey.cli.config import connect
from covey.cli.deletion import after_members, doomed_services
from covey.cli.exits import Exit, UsageError
from covey.cli.inputs.application import load_application
from covey.cli.inputs.flags import NO_FLAGS, FileFlags, Prune
from covey.cli.kinds import object_label
from covey.cli.options import (
    Adopt,
    Detach,
    Files,
    ManifestNamespace,
    Region,
    SkipRegions,
    Timeout,
    whole_number,
)
from covey.cli.output.addresses import network_notes
from covey.cli.output.schedules import next_firing
from covey.cli.output.stacks import stack_notes, warn_of_notices
from covey.cli.output.text import say
from covey.cli.output.volumes import say_volumes
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, Succeeded, Wait, run_waits
from covey.cli.wait.run import until_succeeded
from covey.cli.wait.service import until_settled
from covey.cli.wait.target import WaitTarget
from covey.cli.wait.unchanged import already_settled
from covey.client import Client
from covey.schemas import Job, JobManifest, JobSpec, Manifest, Run, ServiceSpec
from covey.schemas.api.core import Applied, ApplyAnswer, Outcome
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.units import format_duration


def apply(
    *,
    file: Files,
    namespace: ManifestNamespace = None,
    flags: FileFlags = NO_FLAGS,
    prune: Prune = False,
    if_generation: str | None = None,
    skip_region: SkipRegions = None,
    adopt: Adopt = False,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Apply manifests or Compose files, all or none, and wait for each deployment and run.

    Args:
        if_generation: Refuse unless the object's metadata.generation is this; 0 if it must not
            exist yet.
    """
    expected = None if if_generation is None else whole_number("--if-generation", if_generation)
    deadline = Deadline.from_flag(timeout)
    # Off the event loop, so that Ctrl-C can end a read.
    application = load_application(file, namespace, flags, region, prune=prune, push=True)
    manifests = application.manifests
    if expected is not None and application.stack:
        raise UsageError("--if-generation goes with one manifest, and not with a stack")
    if expected is not None and len(manifests) != 1:
        raise UsageError(f"--if-generation goes with exactly one manifest, not {len(manifests)}")
    skipped = application.regions_to_skip(skip_region)
    warn_of_notices(application.notices)

    async def store(client: Client) -> ApplyAnswer:
        if application.stack:
            return await client.apply_stack(
                application.stack,
                manifests,
                prune=prune,
                keep=application.keep,
                choices=application.choices,
                skip_regions=skipped,
                adopt=adopt,
            )
        items = await client.apply(
            manifests, if_generation=expected, skip_regions=skipped, adopt=adopt
        )
        return ApplyAnswer(items=tuple(items))

    async def run() -> Exit:
        async with connect(region) as client:
            before = await doomed_services(client, manifests[0].metadata.namespace) if prune else {}
            answer = await store(client)
            target = partial(WaitTarget, client, deadline=deadline, region=region)
            waits: list[Wait] = []
            settled = {} if detach else await _settled(client, manifests, answer)
            for manifest, applied in zip(manifests, answer.items, strict=True):
                label = object_label(applied.kind, applied.namespace, applied.name)
                if isinstance(manifest, Manifest):
                    _report_service(label, manifest.spec, applied)
                    service = target(applied.namespace, applied.name, applied.uid)
                    if result := settled.get(applied.uid):
                        waits.append(partial(service.finish, result))
                    else:
                        waits.append(partial(_wait, service, manifest.spec, applied))
                elif isinstance(manifest, JobManifest):
                    job = target(applied.namespace, applied.name, applied.uid, kind=Job)
                    _report_job(job, manifest.spec, applied)
                    if applied.run:
                        started = replace(job, kind=Run, name=applied.run)
                        waits.append(partial(until_succeeded, started))
                else:
                    others = ", ".join(applied.redeploys)
                    say(f"{label}: {applied.outcome}{others and f'; it also redeploys {others}'}")
            if stack := answer.stack:
                waits += await after_members(
                    client, stack.namespace, stack.pruned, before, deadline
                )
                for note in stack_notes(stack, planned=False):
                    say(note)
            for note in await network_notes(client, manifests):
                say(note)
            return Exit.YES if detach or not waits else await run_waits(waits)

    with application.locating_problems():
        return asyncio.run(run())


def _report_service(label: str, spec: ServiceSpec, applied: Applied) -> None:
    text, unchanged = f"{label}: {applied.outcome}", applied.outcome is Outcome.UNCHANGED
    if applied.deployment:
        text += f", {'still ' if unchanged else ''}deploying version {applied.version}"
    elif spec.multiregion and not unchanged:
        text += f", deploying to {', '.join(region.name for region in spec.multiregion.regions)}"
    say(f"{text}; retrying the slots that had given up" if applied.retrying else text)
    say_volumes(label, applied.volumes)
    if warning := _fence_warning(spec):
        say(f"{label}: {warning}")


def _report_job(job: WaitTarget, spec: JobSpec, applied: Applied) -> None:
    text = f"{job.label}: {applied.outcome}"
    if applied.run and applied.retrying:
        text += f"; retrying the slots that had not succeeded, as run {applied.run}"
    elif applied.run:
        text += f"; its run is {applied.run}"
    if applied.paused:
        text += f"; it is paused until {job.covey('job', 'resume', job.name)}"
    elif spec.schedule:
        text += f"; {next_firing(spec.schedule, datetime.now(UTC))}"
    elif not spec.runs_on_apply:
        text += f"; start it with {job.covey('run', job.name)}"
    say(text)
    say_volumes(job.label, applied.volumes)


def _fence_warning(spec: ServiceSpec) -> str | None:
    after = spec.disconnect.after
    if spec.disconnect.policy != "fence" or after is None:
        return None
    return (
        "with disconnect.policy fence, a partition or a control-plane outage longer than "
        f"{format_duration(after)} stops its tasks, and a dead node's tasks are replaced only "
        f"after about {format_duration(after + spec.task.stop.grace)}"
    )


async def _settled(
    client: Client, manifests: Sequence[AnyManifest], answer: ApplyAnswer
) -> dict[str, Succeeded]:
    counts = {
        applied.uid: manifest.spec.replicas
        for manifest, applied in zip(manifests, answer.items, strict=True)
        if isinstance(manifest, Manifest)
        and applied.outcome is Outcome.UNCHANGED
        and not (applied.deployment or applied.rollout or applied.retrying)
    }
    return await already_settled(client, answer.stack.namespace, counts) if answer.stack else {}


async def _wait(target: WaitTarget, spec: ServiceSpec, applied: Applied) -> None:
    if applied.rollout:
        from covey.cli.multiregion.wait import MultiregionWait  # A plain apply need not load it.

        request = partial(target.client.regional_rollout, target.name, namespace=target.namespace)
        rollout = await target.deadline.ask(request)
        await MultiregionWait(target, rollout, spec, followed=applied.rollout).until_deployed()
    elif applied.deployment:
        await DeploymentWait(target).until_deployed(applied.deployment)
    elif spec.replicas is None:
        await until_settled(target, (await target.deadline.ask(target.service)).spec.replicas)
    else:
        await until_settled(target, spec.replicas)
