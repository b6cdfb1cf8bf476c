"""What the driver uses of the front end."""

from fusejit.frontend.python.handover import Handover
from fusejit.frontend.python.recording import record
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.options import Call, LibraryCall, Options
from fusejit.frontend.tape.segment import Key, Segment

__all__ = [
    "HOST",
    "Call",
    "Form",
    "Handover",
    "Key",
    "LibraryCall",
    "Memory",
    "Options",
    "Segment",
    "record",
]
