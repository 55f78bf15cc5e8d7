"""Every stored object and message. Nothing here does I/O."""

from .deployment import Deployment, DeploymentState
from .errors import CoveyError
from .manifest import Manifest, ManifestMetadata, Mode, ServiceSpec, TaskTemplate
from .metadata import Metadata
from .node import Availability, Node, NodeState
from .service import Health, Service, ServiceVersion
from .task import Desired, Task, TaskState

__all__ = [
    "Availability",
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
    "Service",
    "ServiceSpec",
    "ServiceVersion",
    "Task",
    "TaskState",
    "TaskTemplate",
]
