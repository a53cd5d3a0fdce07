"""Small files of each format, made without the product's own writer."""

import gzip
import zlib
from fractions import Fraction
from io import BytesIO

import av
import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate


def moving_frames(count=12, rows=48, columns=64, seed=0):
    """Smooth, asymmetric and all different, so that lossy codecs keep them recognisable."""
    coarse = np.random.default_rng(seed).integers(20, 200, (count, 5, 6), np.uint8)
    frames = np.stack([np.asarray(Image.fromarray(one).resize((columns, rows), Image.BICUBIC)) for one in coarse])
    frames[:, : rows // 6, : columns // 4] = 235
    return frames


def pixels_of(recording, *span):
    return np.stack([frame.pixels for frame in recording.frames(*span)])


def text_of(matrix):
    return " ".join(map(str, np.ravel(matrix)))


def frame_fields(count, rate=10, **transforms):
    """PLUS's fields for each frame. A transform is one matrix, or a list with None where it is invalid."""
    fields = {}
    for index in range(count):
        fields[f"Seq_Frame{index:04d}_Timestamp"] = 100 + index / rate
        for name, matrices in transforms.items():
            matrix = matrices[index] if isinstance(matrices, list) else matrices
            fields[f"Seq_Frame{index:04d}_{name}Transform"] = text_of(np.eye(4) if matrix is None else matrix)
            fields[f"Seq_Frame{index:04d}_{name}TransformStatus"] = "MISSING" if matrix is None else "ok"
    return fields


def write_mha(path, frames, fields=(), compress=False):
    data = zlib.compress(frames.tobytes()) if compress else frames.tobytes()
    header = {
        "ObjectType": "Image",
        "NDims": 3,
        "DimSize": f"{frames.shape[2]} {frames.shape[1]} {len(frames)}   ",
        "ElementType": "MET_UCHAR",
        "CompressedData": compress,
        **({"CompressedDataSize": len(data)} if compress else {}),
        **dict(fields),
    }
    if path.suffix == ".mhd":
        path.with_suffix(".raw").write_bytes(data)
        header["ElementDataFile"], data = path.with_suffix(".raw").name, b""
    header.setdefault("ElementDataFile", "LOCAL")
    path.write_bytes("".join(f"{key} = {value}\n" for key, value in header.items()).encode() + data)
    return path


def write_nrrd(path, array, kinds, *lines):
    sizes = " ".join(map(str, array.shape[::-1]))
    header = ["NRRD0005", "type: unsigned char", f"dimension: {array.ndim}", f"sizes: {sizes}", f"kinds: {kinds}"]
    path.write_bytes("\n".join([*header, "encoding: gzip", *lines, "", ""]).encode() + gzip.compress(array.tobytes()))
    return path


def write_dicom(path, frames, photometric="MONOCHROME2", *, regions=(), syntax=None, fragments=None, **elements):
    """`frames` are grey or RGB, and `fragments` take their place as compressed pixels. Without those, YBR_FULL_422 is
    stored as JPEG. A region is (format, type, x0, y0, x1, y1, mm). This runs on pydicom 2 and 3."""
    if photometric == "YBR_FULL_422" and syntax is None:
        syntax, fragments = uid.JPEGBaseline8Bit, [as_jpeg(frame) for frame in frames]
    dataset = Dataset()
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.UltrasoundMultiFrameImageStorage, "1.2.3.4"
    dataset.Modality = "US"
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = frames.shape[:3]
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, photometric
    if frames.ndim == 4:
        dataset.SamplesPerPixel, dataset.PlanarConfiguration = 3, 0
        dataset.PhotometricInterpretation = photometric.replace("MONOCHROME2", "RGB")
    dataset.BitsAllocated = dataset.BitsStored = 8 * frames.itemsize
    dataset.HighBit, dataset.PixelRepresentation = dataset.BitsStored - 1, int(frames.dtype.kind == "i")
    dataset.add_new("PixelData", "OB", encapsulate(fragments, has_bot=False) if fragments else frames.tobytes())
    dataset["PixelData"].is_undefined_length = bool(fragments)
    if regions:
        dataset.SequenceOfUltrasoundRegions = [_region(*region) for region in regions]
    dataset.update(elements)
    path.parent.mkdir(parents=True, exist_ok=True)
    if pydicom.__version_info__[0] == "2":
        dataset.is_little_endian, dataset.is_implicit_VR = True, syntax == uid.ImplicitVRLittleEndian
    dataset.save_as(path)
    return path


def write_video(
    path, frames, codec="mpeg4", pixel_format="yuv420p", times_ms=None, options=None, muxer=None, sound=None
):
    """At 25 frames a second, unless `times_ms` are given. `sound` is the codec of a silent track."""
    with av.open(str(path), "w", options=muxer) as container:
        stream = container.add_stream(codec, rate=25, options=options or {"qmax": "2", "g": "5"})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames.shape[1:3], pixel_format
        context.time_base = tick = Fraction(1, 25 if times_ms is None else 1000)
        if sound:
            track = container.add_stream(sound, rate=8000, layout="mono", bit_rate=32000)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels if pixels.ndim == 3 else as_rgb(pixels), "rgb24")
            frame.pts, frame.time_base = index if times_ms is None else times_ms[index], tick
            container.mux(stream.encode(frame))
            if sound:
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 320), np.int16), "s16", "mono")
                silence.sample_rate, silence.pts = 8000, 320 * index
                container.mux(track.encode(silence))
        container.mux(stream.encode())
    return path


def as_rgb(grey):
    return np.repeat(grey[..., None], 3, axis=-1)


def as_jpeg(frame, subsampling="4:2:2", **options):
    encoded = BytesIO()
    Image.fromarray(frame).save(encoded, "JPEG", quality=98, subsampling=subsampling, **options)
    return encoded.getvalue()


def _region(spatial_format, data_type, left, top, right, bottom, mm, mm_down=None):
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType = spatial_format, data_type
    item.RegionLocationMinX0, item.RegionLocationMinY0 = left, top
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = right, bottom
    item.PhysicalUnitsXDirection, item.PhysicalDeltaX = 3, mm / 10
    item.PhysicalUnitsYDirection, item.PhysicalDeltaY = 3, (mm_down or mm) / 10
    return item


def as_run_lengths(pixels):
    """DICOM's RLE, with each row as one literal run."""
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    segments = [b"".join(bytes([len(row) - 1]) + row.tobytes() for row in plane) for plane in planes]
    offsets = np.cumsum([64, *map(len, segments[:-1])])
    return np.array([len(segments), *offsets, *[0] * (15 - len(segments))], "<u4").tobytes() + b"".join(segments)
