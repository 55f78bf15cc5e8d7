"""What users write, with each field's type, rule, description and effect on a running task."""

# ruff: noqa: F401
from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.manifest.models.policies import (
    DisconnectPolicy,
    PlacementRules,
    RestartPolicy,
    UpdatePolicy,
)
from covey.schemas.manifest.models.program import (
    Capabilities,
    Check,
    ContentUse,
    Program,
    Resources,
    VolumeUse,
)
from covey.schemas.manifest.models.service import (
    Endpoint,
    Manifest,
    Mode,
    MultiRegion,
    RegionOverride,
    ServiceSpec,
)
from covey.schemas.manifest.models.task import Network, Port, Stop, TaskTemplate
