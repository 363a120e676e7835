"""Whether an audio or video file ends before it should.

FFmpeg takes the end of a file for the end of its sound, so each format's own sign is read here.
"""

import os
import re
import struct
from typing import BinaryIO

_STATES_ITS_SECONDS = ("flac", "mov", "aiff")  # For the others, FFmpeg may only estimate them.
_SIZE_FIELDS = {  # By a file's first bytes, the fields that add up to about its size.
    b"RIFF": struct.Struct("<4xI"),  # WAV and AVI
    b"RF64": struct.Struct("<20xQ"),
    b"riff": struct.Struct("<16xQ"),  # Wave64
    b".snd": struct.Struct(">4xII"),  # AU
}
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_XING = re.compile(rb"(?:Xing|Info)\0.{7}(.{4})", re.DOTALL)  # Flags, frames, and then bytes.
_SLACK_BYTES = 64  # Writers differ on which headers a size includes.


def is_cut_short(file: BinaryIO, format: str, is_short: bool) -> bool:
    """`format` is FFmpeg's name, and `is_short` says that less was decoded than FFmpeg expected."""
    if format in _STATES_ITS_SECONDS:
        return is_short
    size = file.seek(0, os.SEEK_END)
    if format == "ogg":  # Its last page is flagged.
        file.seek(max(0, size - 2**16))
        page = (tail := file.read())[tail.rfind(b"OggS\0") :]
        return len(page) < 27 or not page[5] & 4 or len(page) < 27 + sum(page[26 : 27 + page[26]])
    file.seek(0)
    head = file.read(2**20).ljust(128, b"\0")
    if format == "mp3":  # FFmpeg trusts a Xing header unless the file is a sixteenth longer.
        xing = _XING.search(head)
        return (
            is_short
            and xing is not None
            and size - xing.start() < int.from_bytes(xing[1]) * 17 / 16
        )
    return size + _SLACK_BYTES < _stated_size(head)


def _stated_size(head: bytes) -> int:
    """0 if the file states none. A program that writes to a pipe puts about the most there."""
    if fields := _SIZE_FIELDS.get(head[:4]):
        stated = sum(fields.unpack_from(head))
        return stated if stated < (2**62 if "Q" in fields.format else 2**31 - 2**16) else 0
    if head.startswith(_MATROSKA) and (segment := head.find(_SEGMENT, 0, 100)) > 0:
        start = segment + len(_SEGMENT)
        width = 9 - head[start].bit_length()  # In bytes: one for each leading 0, and one more.
        unknown = 2 ** (7 * width) - 1
        stated = int.from_bytes(head[start : start + width]) & unknown
        return 0 if stated == unknown else start + width + stated
    return 0
