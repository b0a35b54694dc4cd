"""Sound files through soundfile, with the checks that libsndfile leaves to its caller."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from partwise.errors import InputError
from partwise.files import require

_WAV_BYTES = (1 << 32) - (1 << 16)
# What libsndfile logs when a file ends before its header says that it should.
_SHORT_CHUNK = re.compile(r"(?:data|SSND|riff|Riff size|Data Size) *: (\d+) \(should be (\d+)")
_SHORT_STREAM = re.compile("lacks an end-of-stream|Junk after the last page")
# What a program that writes to a pipe puts in a header, as it cannot know the length.
_UNKNOWN_BYTES, _UNKNOWN_FRAMES = {0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF}, 2**63 - 1
_SLACK, _TAG_BYTES = 0.02, 4096  # for estimated lengths, and for tags after the sound


def soundfile() -> Any:
    return require("soundfile", "audio", "reading and writing sound")


@contextmanager
def wav_writer(
    path: Path, rate: int, channels: int, length: int
) -> Iterator[Callable[[NDArray], None]]:
    """A function that appends (channels, samples) to a WAV file of floats, which cannot clip."""
    library = soundfile()
    container = "WAV" if 4 * length * channels < _WAV_BYTES else "RF64"

    def write(samples: NDArray) -> None:
        try:
            file.write(samples.T)
        except library.LibsndfileError as error:
            raise OSError(f"cannot write {path.name}; is the disk full?") from error

    with library.SoundFile(path, "w", rate, channels, "FLOAT", format=container) as file:
        yield write


def _sequential(file: Path | int) -> Any:
    class Sequential(soundfile().SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Otherwise soundfile seeks after each read, which costs MP3 its bit reservoir."""
            return False

    return Sequential(file, closefd=isinstance(file, Path))


@contextmanager
def reader(path: Path) -> Iterator[Any]:
    """The file, to be read from start to end."""
    library = soundfile()
    path.open("rb").close()  # the system says better than libsndfile why a file will not open
    if path.suffix.lower() == ".raw":
        raise InputError(f"{path} has no header to give its rate and format; convert it to WAV")
    try:
        file = _sequential(path)
    except library.LibsndfileError as error:
        raise InputError(
            f"{path} is not a sound file that can be read (WAV, FLAC, OGG, MP3, AIFF and others);"
            " convert M4A, AAC, WMA or a video first"
        ) from error
    with file:
        try:
            yield file
        except library.LibsndfileError as error:
            raise InputError(f"{path} is damaged or cut short: {error.error_string}") from error


def is_cut_short(path: Path, length: int) -> bool:
    """Whether the file promises more than the `length` samples that it gave."""
    with reader(path) as file:
        log, frames = file.extra_info, file.frames
    sizes = [(int(stated), int(real)) for stated, real in _SHORT_CHUNK.findall(log)]
    return (
        any(stated > real + 1 and stated not in _UNKNOWN_BYTES for stated, real in sizes)
        or bool(_SHORT_STREAM.search(log))
        or (frames != _UNKNOWN_FRAMES and length < (1 - _SLACK) * frames)
    )


def refuse_unread_sound(path: Path, length: int) -> None:
    """libsndfile stops without a word at the end of the first of joined MP3 or Ogg streams, and at
    the length that it guesses for an MP3 of variable bit rate with no Xing header.
    """
    library, size = soundfile(), path.stat().st_size
    with (
        suppress(library.LibsndfileError),  # it knows some MP3s only by their name
        path.open("rb", buffering=0) as raw,
        _sequential(raw.fileno()) as file,
    ):
        if file.format in ("MP3", "OGG"):
            while len(file.read(file.samplerate, "float32")):  # a seek makes mpg123 print errors
                pass
            if size - raw.tell() > _SLACK * size + _TAG_BYTES:
                raise InputError(
                    f"only the first {length / file.samplerate:.1f} s of {path} can be decoded,"
                    " as happens with joined or streamed files; convert it to WAV or FLAC"
                )
