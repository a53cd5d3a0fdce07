"""The bytes of one DICOM frame to its samples, with colours as they were stored.

pydicom 2, which Slicer 5.10 ships, decodes only whole files, and treats colour differently from pydicom 3. So Pillow
and FFmpeg decode all that they can. Errors are those of the decoders.
"""

import struct
from itertools import pairwise
from typing import cast

import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from USQualityGuidanceLib.io.formats import jpeg
from USQualityGuidanceLib.io.pixels import MAX_SIDE, Pixels

_JPEG_2000_START = b"\xff\x4f\xff\x51"
_JPEG_2000_DEPTH_AT = 42
_MOST_SURPLUS_PIXELS = 16
_RLE_HEADER = struct.Struct("<16L")


def decode_plain(data: bytes, header: Dataset, byte_order: str, half_chroma: bool) -> Pixels:
    """With `half_chroma`, each two pixels are stored as Y Y Cb Cr."""
    values = np.frombuffer(data, f"{byte_order}u{header.BitsAllocated // 8}")
    if half_chroma:
        samples = values.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]
    elif header.get("PlanarConfiguration"):
        samples = values.reshape(header.SamplesPerPixel, -1).T
    else:
        samples = values
    return _stored_bits(_shaped(samples, header), header.BitsStored, header)


def decode_compressed(data: bytes, header: Dataset, syntax: uid.UID) -> Pixels:
    if syntax == uid.RLELossless:
        return _stored_bits(_run_lengths(data, header), header.BitsStored, header)
    if data.startswith(jpeg.START):
        return _jpeg(data, header)
    if _JPEG_2000_START in data:
        # DICOM forbids the JP2 wrapping that some writers leave on, and what it says of the colours is often wrong.
        return _jpeg_2000(data[data.index(_JPEG_2000_START) :], header)
    raise ValueError(f"a frame labelled {syntax.name} is none of JPEG, JPEG-LS, JPEG 2000 and run-length coding")


def _shaped(samples: Pixels, header: Dataset) -> Pixels:
    pixels = samples.reshape(header.Rows, header.Columns, header.SamplesPerPixel)
    return pixels[..., 0] if header.SamplesPerPixel == 1 else pixels


def _stored_bits(pixels: Pixels, bits: int, header: Dataset) -> Pixels:
    """The low `bits` of unsigned values, with the sign that the header gives. The other bits may hold anything."""
    pixels = np.ascontiguousarray(pixels, f"u{pixels.itemsize}")
    if header.get("PixelRepresentation") and pixels.ndim == 2:
        pixels = pixels.view(f"i{pixels.itemsize}")
    unused = 8 * pixels.itemsize - bits
    return pixels << unused >> unused if unused > 0 else pixels


def _check_size(columns: int, rows: int, header: Dataset) -> None:
    if (columns, rows) != (header.Columns, header.Rows):
        raise ValueError(f"a frame is {columns}x{rows} pixels, not {header.Columns}x{header.Rows}")


def _jpeg(data: bytes, header: Dataset) -> Pixels:
    """The stream's own frame header (T.81 B.2.2) says what it holds, whatever the DICOM header does."""
    is_jpeg_ls, bits, rows, columns, samples = jpeg.frame_header(data)
    _check_size(columns, rows, header)
    if samples not in (1, 3) or not 2 <= bits <= 16:
        raise ValueError(f"a frame has {samples} samples of {bits} bits")
    if jpeg.has_hole(data):
        raise ValueError("part of a frame is zeroed")
    if is_jpeg_ls and samples == 3:
        return _colour_jpeg_ls(data, header, bits)
    if is_jpeg_ls or bits != 8:
        pixels = _through_ffmpeg(data, "mjpeg", bits, header)
    else:
        mode = "L" if samples == 1 else "RGB"
        # Naming the stream's colours as those wanted keeps libjpeg from guessing at them, and converting.
        pixels = np.asarray(Image.frombytes(mode, (columns, rows), data, "jpeg", mode, mode))
    return _stored_bits(pixels, min(bits, max(header.BitsStored, 8)), header)


def _jpeg_2000(data: bytes, header: Dataset) -> Pixels:
    right, bottom, left, top = struct.unpack_from(">4L", data, 8)
    _check_size(right - left, bottom - top, header)
    is_signed, top_bit = divmod(data[_JPEG_2000_DEPTH_AT], 128)
    pixels = _through_ffmpeg(data, "jpeg2000", top_bit + 1, header)
    # The decoder moves signed samples up by half their range.
    return _stored_bits(pixels ^ (is_signed << top_bit), top_bit + 1, header)


def _through_ffmpeg(data: bytes, codec: str, bits: int, header: Dataset) -> Pixels:
    import av

    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.thread_count = 1
    decoder.options = {"err_detect": "explode", "max_pixels": str(MAX_SIDE**2)}
    (picture,) = decoder.decode(av.Packet(data))
    _check_size(picture.width, picture.height, header)
    layout = ("gray", "gray16le") if len(picture.format.components) == 1 else ("rgb24", "rgb48le")
    pixels: Pixels = picture.to_ndarray(format=layout[bits > 8])
    return pixels >> max(0, 8 * pixels.itemsize - bits)  # FFmpeg fills the high bits.


def _run_lengths(data: bytes, header: Dataset) -> Pixels:
    """PS3.5 annex G: a PackBits segment for each byte of each sample, the most significant first."""
    count, *offsets = _RLE_HEADER.unpack_from(data)
    sample_bytes = header.BitsAllocated // 8
    if count != header.SamplesPerPixel * sample_bytes:
        raise ValueError(f"a frame has {count} run-length segments, not {header.SamplesPerPixel * sample_bytes}")
    spans = pairwise([*offsets[:count], len(data)])
    segments = [_unpacked(data[start:stop], header.Rows * header.Columns) for start, stop in spans]
    return _shaped(np.stack(segments, axis=-1).view(f">u{sample_bytes}"), header)


def _unpacked(segment: bytes, count: int) -> Pixels:
    """As one row, since some writers let runs cross from row to row."""
    try:
        Image.frombytes("L", (count + _MOST_SURPLUS_PIXELS, 1), segment, "packbits", "L")
    except ValueError:  # Too few, as there should be.
        return np.asarray(Image.frombytes("L", (count, 1), segment, "packbits", "L"))
    raise ValueError("a frame's run lengths add up to more pixels than it has")


def _colour_jpeg_ls(data: bytes, header: Dataset, bits: int) -> Pixels:
    """Through pydicom and GDCM, as a file of one frame. GDCM ends the process if that misdescribes the stream."""
    frame = Dataset()
    frame.file_meta = FileMetaDataset()
    frame.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    frame.is_little_endian = True
    frame.Rows, frame.Columns, frame.SamplesPerPixel, frame.PlanarConfiguration = header.Rows, header.Columns, 3, 0
    frame.BitsAllocated, frame.BitsStored, frame.HighBit = 8 if bits <= 8 else 16, bits, bits - 1
    frame.PixelRepresentation, frame.PhotometricInterpretation = 0, "RGB"  # Nothing converts RGB.
    frame.add_new("PixelData", "OB", encapsulate([data]))
    return frame.pixel_array
