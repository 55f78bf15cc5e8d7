"""`covey apply`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from covey.cli.deletion import after_members, read_workloads
from covey.cli.exits import Exit, UsageError
from covey.cli.inputs.flags import NO_FLAGS, FileFlags, Prune
from covey.cli.inputs.loading import load_application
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
from covey.cli.output.stacks import stack_notes
from covey.cli.output.text import say, warn
from covey.cli.output.volumes import say_volumes
from covey.cli.session import Session
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, Succeeded, Wait, WaitFailed, run_waits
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
    with Session(region) as session:
        application = load_application(file, namespace, flags, session, prune=prune, push=True)
        manifests, skipped = application.manifests, application.regions_to_skip(skip_region)
        if expected is not None and application.stack:
            raise UsageError("--if-generation goes with one manifest, and not with a stack")
        if expected is not None and (count := len(manifests)) != 1:
            raise UsageError(f"--if-generation goes with exactly one manifest, not {count}")

        async def run(client: Client) -> Exit:
            within = manifests[0].metadata.namespace
            before = await read_workloads(client, within) if prune else None
            answer = await application.apply(client, skipped, adopt=adopt, if_generation=expected)
            target = partial(WaitTarget, client, deadline=deadline, region=region)
            settled = {} if detach else await _settled(client, manifests, answer)
            failed: list[Applied] = []
            waits: list[Wait] = [
                partial(_noting_failure, wait, applied, failed)
                for manifest, applied in zip(manifests, answer.items, strict=True)
                if (wait := _report(manifest, applied, target, settled.get(applied.uid)))
            ]
            if stack := answer.stack:
                if before:
                    waits += await after_members(
                        client, stack.name, stack.namespace, stack.pruned, before, deadline
                    )
                for note in stack_notes(stack, planned=False):
                    say(note)
            for note in await network_notes(client, manifests):
                say(note)
            outcome = Exit.YES if detach or not waits else await run_waits(waits)
            if stack and failed:
                # Otherwise the last line may be another member's success.
                names = sorted(object_label(each.kind, None, each.name) for each in failed)
                warn(
                    f"stack {stack.name}: these did not succeed: {', '.join(names)}. "
                    "The rest stays as applied."
                )
            return outcome

        return session.run(run)


async def _noting_failure(wait: Wait, applied: Applied, failed: list[Applied]) -> None:
    try:
        await wait()
    except WaitFailed:
        failed.append(applied)
        raise


def _report(
    manifest: AnyManifest,
    applied: Applied,
    target: Callable[..., WaitTarget],
    settled: Succeeded | None,
) -> Wait | None:
    """Say what became of it. Returns the wait for its deployment or run."""
    label = object_label(applied.kind, applied.namespace, applied.name)
    if isinstance(manifest, Manifest):
        _report_service(label, manifest.spec, applied)
        service = target(applied.namespace, applied.name, applied.uid)
        if settled:
            return partial(service.finish, settled)
        return partial(_wait, service, manifest.spec, applied)
    if isinstance(manifest, JobManifest):
        job = target(applied.namespace, applied.name, applied.uid, kind=Job)
        _report_job(job, manifest.spec, applied)
        if applied.run:
            return partial(until_succeeded, replace(job, kind=Run, name=applied.run))
        return None
    others = ", ".join(applied.redeploys)
    say(f"{label}: {applied.outcome}{others and f'; it also redeploys {others}'}")
    return None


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
