"""What passes through the pipes of a compiler process."""

from hashlib import sha256
from typing import IO

from fusejit.codegen.machine import machine_key
from fusejit.runtime import cache

GREETING = b"fusejit compiles as "
_LENGTH_BYTES = 8


def greeting() -> bytes:
    """A line that is the same in two processes only if they would compile alike."""
    digest = sha256(f"{cache.installation()} {machine_key()}".encode()).hexdigest()
    return GREETING + f"{digest}\n".encode()


def send(pipe: IO[bytes], message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(_LENGTH_BYTES) + message)
    while rest:
        rest = rest[pipe.write(rest) :]


def receive(pipe: IO[bytes]) -> bytes:
    return _read(pipe, int.from_bytes(_read(pipe, _LENGTH_BYTES)))


def _read(pipe: IO[bytes], count: int) -> bytes:
    parts = []
    while count:
        parts.append(pipe.read(count))
        if not parts[-1]:
            raise EOFError
        count -= len(parts[-1])
    return b"".join(parts)
