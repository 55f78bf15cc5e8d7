"""Every stored object and message. Nothing here does I/O."""

from covey.schemas.contents import Config, Secret
from covey.schemas.deployment import Deployment, DeploymentState
from covey.schemas.errors import CoveyError
from covey.schemas.manifest import Manifest, ManifestMetadata, Mode, ServiceSpec, TaskTemplate
from covey.schemas.metadata import Metadata
from covey.schemas.node import Availability, Node, NodeState
from covey.schemas.service import Health, Service, ServiceVersion
from covey.schemas.task import Desired, Task, TaskState
from covey.schemas.volume import Volume

__all__ = [
    "Availability",
    "Config",
    "CoveyError",
    "Deployment",
    "DeploymentState",
    "Desired",
    "Health",
    "Manifest",
    "ManifestMetadata",
    "Metadata",
    "Mode",
    "Node",
    "NodeState",
    "Secret",
    "Service",
    "ServiceSpec",
    "ServiceVersion",
    "Task",
    "TaskState",
    "TaskTemplate",
    "Volume",
]
