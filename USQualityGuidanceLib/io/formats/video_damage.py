"""What a video file shows of its own damage without being decoded. FFmpeg reads on past most of it in silence."""

from dataclasses import dataclass
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from USQualityGuidanceLib.io.formats.jpeg import HOLE, has_hole

_SLACK_S = 0.25
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_SIZE_AT, _ASF_FLAGS_AT, _ASF_IS_A_BROADCAST = 40, 88, 1
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_SYNC_BYTE = b"G"
_SYNC_FROM_THE_END = {188: 188, 192: 188, 204: 204}
"""By the size of a transport packet, which may carry a time before it or a checksum after it."""
_GIF_TRAILER = b"\0;"
_MOST_SEARCHED_BYTES = 64 << 20
_MOST_KEPT_BYTES = 64 << 20


@dataclass(frozen=True)
class PacketFacts:
    stamp: int | None
    """When it is shown, in the stream's ticks."""
    decoded_at: int | None
    position: int | None
    is_keyframe: bool
    is_corrupt: bool
    is_shown: bool


class PacketList:
    """The packets of one video stream, in the order of decoding."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._format = container.format.name.split(",")[0]
        self.facts: list[PacketFacts] = []
        self._ends_s: dict[int, float] = {}
        self._last_group: list[av.Packet] = []
        """From the last key frame on; empty if that is too much to keep."""
        kept_bytes = 0
        for packet in container.demux():
            if not packet.size:
                continue
            # AVI stores the order of decoding alone, and FFmpeg's guess at the order of display can be wrong.
            stamp = packet.dts if self._format == "avi" else packet.pts
            end_s = float(((stamp or 0) + (packet.duration or 0)) * (packet.time_base or 0))
            self._ends_s[packet.stream_index] = max(end_s, self._ends_s.get(packet.stream_index, 0.0))
            if packet.stream_index != stream.index:
                continue
            is_corrupt = packet.is_corrupt or (stream.name == "mjpeg" and has_hole(bytes(packet)))
            flags = packet.is_keyframe, is_corrupt, not packet.is_discard
            self.facts.append(PacketFacts(stamp, packet.dts, packet.pos, *flags))
            if packet.is_keyframe:
                self._last_group, kept_bytes = [], 0
            kept_bytes += packet.size
            if kept_bytes > _MOST_KEPT_BYTES:
                self._last_group.clear()
            else:
                self._last_group.append(packet)

    def is_cut_short(self, file: BinaryIO) -> bool:
        """While the container is still open."""
        size, stream = file.seek(0, 2), self._stream
        if not self.facts or self.facts[-1].is_corrupt:
            return True
        match self._format:
            case "avi":
                if len(self.facts) < sum(entry.size > 0 for entry in stream.index_entries):
                    return True
                stated_s = stream.frames * float(stream.time_base or 0)
                return stream.frames < 1 << 30 and stated_s - self._ends_s[stream.index] > _SLACK_S
            case "mov":
                return len(self.facts) < len(stream.index_entries)
            case "matroska" if size < _size_in_matroska_header(file):
                return True
            case "matroska" | "flv" | "mxf":
                return (self._container.duration or 0) / av.time_base - max(self._ends_s.values()) > _SLACK_S
            case "asf":
                return size < _size_in_asf_header(file)
            case "gif":
                file.seek(max(size - 64, 0))
                return _GIF_TRAILER not in file.read()
            case "mpegts" if not _ends_with_a_whole_packet(file, size):
                return True
        return self._last_picture_is_broken()

    def spoiled(self, file: BinaryIO) -> NDArray[np.bool_]:
        """For each packet, whether it is damaged, or is decoded from one that is damaged or lost."""
        starts = np.array([packet.is_corrupt for packet in self.facts], bool)
        starts[self._before_holes(file)] = True
        keyframes = np.array([packet.is_keyframe for packet in self.facts], bool)
        if keyframes.any() and not keyframes[0]:
            starts[0] = True
        spoiled, is_spoiled, keyframe_stamp = np.zeros(len(starts), bool), False, None
        for number, packet in enumerate(self.facts):
            if packet.is_keyframe:
                keyframe_stamp, is_spoiled = packet.stamp if is_spoiled else None, False
            is_spoiled |= starts[number]
            # A picture that is shown before its key frame may be decoded from the group before.
            leans_back = keyframe_stamp is not None and packet.stamp is not None and packet.stamp < keyframe_stamp
            spoiled[number] = is_spoiled or leans_back
        return spoiled

    def _before_holes(self, file: BinaryIO) -> list[int]:
        """The packets after which frames are missing and the file is zeroed. Uneven timing alone is no damage."""
        sounds = [stream.codec_context for stream in self._container.streams.audio]
        holds_zeros = self._stream.name == "rawvideo" or any(sound and sound.name.startswith("pcm") for sound in sounds)
        placed = [
            (number, packet.decoded_at, packet.position)
            for number, packet in enumerate(self.facts)
            if packet.decoded_at is not None and packet.position is not None
        ]
        if len(placed) < 3 or holds_zeros or self._format == "mov":
            return []
        numbers, ticks, positions = np.array(placed).T
        steps = np.diff(ticks) / np.diff(numbers)
        found, searched = [], 0
        for gap in np.flatnonzero(np.diff(ticks) > (np.diff(numbers) + 0.5) * np.median(steps)):
            length = int(np.clip(positions[gap + 1] - positions[gap], 0, _MOST_SEARCHED_BYTES - searched))
            searched += length
            file.seek(max(int(positions[gap]), 0))
            if HOLE in file.read(length):
                found.append(int(numbers[gap]))
        return found

    def _last_picture_is_broken(self) -> bool:
        """For the containers that state no length."""
        if not self._last_group:
            return False
        decoder = self._stream.codec_context
        try:
            pictures = (picture for packet in [*self._last_group, None] for picture in decoder.decode(packet))
            return any(picture.is_corrupt for picture in pictures)
        except av.FFmpegError:
            return True


def _ends_with_a_whole_packet(file: BinaryIO, size: int) -> bool:
    for packet_bytes, from_the_end in _SYNC_FROM_THE_END.items():
        file.seek(max(size - from_the_end, 0))
        if size % packet_bytes == 0 and file.read(1) == _SYNC_BYTE:
            return True
    return False


def _size_in_matroska_header(file: BinaryIO) -> int:
    """0 where the header was written before the size was known. RFC 8794 gives the number's form."""
    file.seek(0)
    before, found, rest = file.read(4096).partition(_MATROSKA_SEGMENT)
    if not rest or not rest[0]:
        return 0
    length = 9 - rest[0].bit_length()
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(rest[:length]) & unknown
    return 0 if size == unknown else len(before + found) + length + size


def _size_in_asf_header(file: BinaryIO) -> int:
    """0 where the header was written before the size was known."""
    file.seek(0)
    _, found, properties = file.read(1 << 20).partition(_ASF_FILE_PROPERTIES)
    properties = found + properties[:_ASF_FLAGS_AT]
    if len(properties) <= _ASF_FLAGS_AT or properties[_ASF_FLAGS_AT] & _ASF_IS_A_BROADCAST:
        return 0
    return int.from_bytes(properties[_ASF_SIZE_AT : _ASF_SIZE_AT + 8], "little")
