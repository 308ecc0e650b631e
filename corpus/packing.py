"""Compresses a perf.data in the two ways in which recorders do, with the system's libzstd."""

import ctypes
import struct
from pathlib import Path

COMPRESSED = 81
FLUSH, END = 1, 2
PIECE_BYTES = 60 << 10
RECORD_HEADER = struct.Struct("<IHH")


class Buffer(ctypes.Structure):
    _fields_ = [("start", ctypes.c_void_p), ("size", ctypes.c_size_t), ("position", ctypes.c_size_t)]


class Compressor:
    def __init__(self) -> None:
        self.zstd = ctypes.CDLL("libzstd.so.1")
        self.zstd.ZSTD_createCCtx.restype = ctypes.c_void_p
        self.context = ctypes.c_void_p(self.zstd.ZSTD_createCCtx())
        level_parameter = 100
        self.zstd.ZSTD_CCtx_setParameter(self.context, level_parameter, 1)
        self.room = ctypes.create_string_buffer(2 * PIECE_BYTES)

    def compress(self, piece: bytes, directive: int) -> bytes:
        source = Buffer(ctypes.cast(ctypes.c_char_p(piece), ctypes.c_void_p), len(piece), 0)
        packed = Buffer(ctypes.addressof(self.room), len(self.room), 0)
        if self.zstd.ZSTD_compressStream2(self.context, ctypes.byref(packed), ctypes.byref(source), directive):
            raise RuntimeError("libzstd did not compress the whole piece")
        return ctypes.string_at(self.room, packed.position)


def pack(plain: Path, packed: Path, *, in_frames: bool) -> None:
    """`perf record -z` writes one zstd frame through all records, and `profgen record -z` one for each.

    The feature sections are left out, so only profgen reads the result.
    """
    compressor = Compressor()
    with plain.open("rb") as source, packed.open("wb") as output:
        header = bytearray(source.read(104))
        data_start, left = struct.unpack_from("<QQ", header, 40)
        output.write(header + source.read(data_start - len(header)))
        while left:
            piece = source.read(min(left, PIECE_BYTES))
            left -= len(piece)
            body = compressor.compress(piece, END if in_frames else FLUSH)
            output.write(RECORD_HEADER.pack(COMPRESSED, 0, RECORD_HEADER.size + len(body)) + body)
        struct.pack_into("<Q", header, 48, output.tell() - data_start)
        header[72:104] = bytes(32)
        output.seek(0)
        output.write(header)
