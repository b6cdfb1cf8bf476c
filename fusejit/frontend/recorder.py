"""What the driver uses of the front end."""

from fusejit.frontend.numpy import handlers  # noqa: F401
from fusejit.frontend.python.recording import record
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.ops import Varying
from fusejit.frontend.tape.options import Call, LibraryCall, Options
from fusejit.frontend.tape.segment import Key, Segment
from fusejit.frontend.tape.transcript import (
    Constant,
    Fresh,
    Given,
    Launch,
    Output,
    Place,
    Transcript,
)

__all__ = [
    "HOST",
    "Call",
    "Constant",
    "Form",
    "Fresh",
    "Given",
    "Key",
    "Launch",
    "LibraryCall",
    "Memory",
    "Options",
    "Output",
    "Place",
    "Segment",
    "Transcript",
    "Varying",
    "record",
]
