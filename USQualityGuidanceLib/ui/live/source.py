"""Where the stream comes from, and where it is recorded."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.io.igtl.address import EVERY_ADDRESS, RESULTS_PORT
from USQualityGuidanceLib.pipeline.live.types import LiveRequest, Way
from USQualityGuidanceLib.scene.live_nodes import followable_volumes
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.widgets import PathField, check_box, column, combo, form, row
from USQualityGuidanceLib.ui.workspace import Workspace

_WAYS = {Way.SERVER: "A PLUS server", Way.NODES: "Nodes that SlicerOpenIGTLink fills"}


class LiveSource:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.way, self.volumes = combo(list(_WAYS.values())), combo()
        self.host, self.port, self.image = qt.QLineEdit(), qt.QSpinBox(), qt.QLineEdit()
        self.port.setRange(1, 65535)
        self.image.setPlaceholderText("Optional: which image device, of several")
        self.config = PathField(
            "The PLUS configuration", "file", "PLUS configuration (*.xml)", "Optional: the PLUS configuration"
        )
        self.runs = PathField("The folder for recordings", "folder")
        self.frames = check_box("Put the best clips' frames in the debrief")
        self.frames.setToolTip("Frames can carry burned-in names")
        self.serve, self.serve_port = check_box("Send the results over OpenIGTLink, on port"), qt.QSpinBox()
        self.serve.setToolTip("ImageToModel, Quality and Directions, for OpenIGTLinkIF or any other client")
        self.serve_port.setRange(1, 65535)
        self.serve_others = check_box("To other computers too")
        self.serve_others.setToolTip("OpenIGTLink has no password: anyone on the network can then read the results")
        self._server = form(("Server", row(self.host, self.port)), ("Image", self.image))
        self._nodes = form(("Image", self.volumes))
        self._volume_ids: list[str] = []
        self.widget = column(
            self.way,
            self._server,
            self._nodes,
            form(("Calibration", self.config.widget), ("Record in", self.runs.widget)),
            self.frames,
            row(self.serve, self.serve_port, None),
            self.serve_others,
        )
        connect(self.way.currentIndexChanged, self.refresh)
        connect(self.serve.toggled, self.refresh)
        self._fill({})

    @property
    def volume(self) -> Any:
        index = get(self.volumes, "currentIndex")
        return self._workspace.stage.scene.GetNodeByID(self._volume_ids[index]) if index >= 0 else None

    def refresh(self) -> None:
        """The connector makes its nodes only when the first message comes, so the list is renewed."""
        nodes = self._way is Way.NODES
        self._server.setVisible(not nodes)
        self._nodes.setVisible(nodes)
        self.serve_port.setEnabled(self.serve.isChecked())
        self.serve_others.setVisible(self.serve.isChecked())
        volumes = followable_volumes(self._workspace.stage.scene) if nodes else []
        if [volume.GetID() for volume in volumes] != self._volume_ids:
            chosen = self.volume
            self._volume_ids = [volume.GetID() for volume in volumes]
            self.volumes.clear()
            for volume in volumes:
                self.volumes.addItem(volume.GetName())
            self.volumes.setCurrentIndex(volumes.index(chosen) if chosen in volumes else 0)

    def request(self) -> LiveRequest:
        """What the fields ask for. They are kept with the scene."""
        self.refresh()
        workspace, host, way = self._workspace, get(self.host, "text").strip(), self._way
        if way is Way.NODES and self.volume is None:
            raise UsageError("The scene holds no 2D image to follow. Start the connector in OpenIGTLinkIF first.")
        if way is Way.SERVER and not host:
            raise UsageError("Give the server's name or address.")
        config = str(self.config.path.absolute()) if self.config.path else None
        image = get(self.image, "text").strip() if way is Way.SERVER else ""
        port = int(get(self.port, "value"))
        kept = {"way": way.value, "host": host, "port": port, "config": config, "runs": str(self.runs.path or "")}
        workspace.settings.set("live", kept | {"image": image, "serve_port": int(get(self.serve_port, "value"))})
        request = LiveRequest(way, host, port, config=config, image=image or None, frames=self.frames.isChecked())
        return self.served(request)

    def served(self, request: LiveRequest) -> LiveRequest:
        """With the port for its results, if one is asked for. A scene that is loaded never opens one by itself."""
        if not self.serve.isChecked():
            return request
        host = EVERY_ADDRESS if self.serve_others.isChecked() else request.serve_host
        return replace(request, serve=int(get(self.serve_port, "value")), serve_host=host)

    def folder(self) -> Path:
        if self.runs.path is None:
            raise UsageError("Choose the folder to record in.")
        return self.runs.path

    def restore(self) -> None:
        """A scene that never had a stream leaves the fields as they are."""
        if kept := self._workspace.settings.get("live"):
            self._fill(kept)

    @property
    def _way(self) -> Way:
        return list(_WAYS)[get(self.way, "currentIndex")]

    def _fill(self, kept: dict[str, Any]) -> None:
        self.way.setCurrentIndex(int(kept.get("way") == Way.NODES.value))
        self.host.setText(kept.get("host") or LiveRequest.host)
        self.port.setValue(kept.get("port") or LiveRequest.port)
        self.serve_port.setValue(kept.get("serve_port") or RESULTS_PORT)
        self.image.setText(kept.get("image") or "")
        self.config.set(kept.get("config"))
        self.runs.set(kept.get("runs") or Path.home() / "USQualityGuidance")
        self.refresh()
