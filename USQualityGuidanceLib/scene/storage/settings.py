"""Values that are saved with the scene."""

import json
from typing import Any

from USQualityGuidanceLib.scene.nodes import ensure_node, find_nodes

PARAMETER_NODE = "vtkMRMLScriptedModuleNode"


def read_value(node: Any, name: str, default: Any = None) -> Any:
    text = node.GetParameter(name)
    return json.loads(text) if text else default


def write_value(node: Any, name: str, value: Any) -> None:
    node.SetParameter(name, json.dumps(value, separators=(",", ":")))


class Settings:
    """Named values of any kind that JSON holds."""

    def __init__(self, scene: Any) -> None:
        self._scene = scene

    def get(self, name: str, default: Any = None) -> Any:
        found = find_nodes(self._scene, PARAMETER_NODE, "settings")
        return read_value(found[-1], name, default) if found else default

    def set(self, name: str, value: Any) -> None:
        write_value(ensure_node(self._scene, PARAMETER_NODE, "settings", "USQualityGuidance settings"), name, value)
