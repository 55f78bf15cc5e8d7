"""Every stored object and message. Nothing here does I/O."""

from .contents import Config, Secret
from .deployment import Deployment, DeploymentState
from .errors import CoveyError
from .manifest import Manifest, ManifestMetadata, Mode, ServiceSpec, TaskTemplate
from .metadata import Metadata
from .node import Availability, Node, NodeState
from .service import Health, Service, ServiceVersion
from .task import Desired, Task, TaskState
from .volume import Volume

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
