"""Every stored object and message. Nothing here does I/O."""

from covey.schemas.errors import CoveyError
from covey.schemas.manifest.models.content import ConfigManifest, SecretManifest
from covey.schemas.manifest.models.job import JobManifest, JobSpec
from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.manifest.models.service import Manifest, Mode, ServiceSpec
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.deployment import Deployment, DeploymentState
from covey.schemas.objects.job import Job
from covey.schemas.objects.metadata import Metadata
from covey.schemas.objects.network import NodeSubnet, ServiceAddress
from covey.schemas.objects.node import Availability, Node, NodeState
from covey.schemas.objects.run import Run, RunState, Trigger
from covey.schemas.objects.secrets import Config, Secret
from covey.schemas.objects.service import Health, Service, ServiceVersion
from covey.schemas.objects.stack import Stack
from covey.schemas.objects.task import Desired, Task, TaskState
from covey.schemas.objects.volume import Volume

__all__ = [
    "Availability",
    "Config",
    "ConfigManifest",
    "CoveyError",
    "Deployment",
    "DeploymentState",
    "Desired",
    "Health",
    "Job",
    "JobManifest",
    "JobSpec",
    "Manifest",
    "ManifestMetadata",
    "Metadata",
    "Mode",
    "Node",
    "NodeState",
    "NodeSubnet",
    "Run",
    "RunState",
    "Secret",
    "SecretManifest",
    "Service",
    "ServiceAddress",
    "ServiceSpec",
    "ServiceVersion",
    "Stack",
    "Task",
    "TaskState",
    "TaskTemplate",
    "Trigger",
    "Volume",
]
